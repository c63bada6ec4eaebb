"""Files that earlier releases wrote, from tiny models. They must keep opening."""

import shutil

import pytest
import torch
from mmdet.registry import MODELS
from support import REPOSITORY, read, sample

from prob_owod import Detector, load_model
from prob_owod.datasets.protocol.memory import Memory
from prob_owod.engine.plain_config import config_from_json
from prob_owod.workflows.finetune.exemplars import load_exemplars
from prob_owod.workflows.run.stages import run_recipe

pytestmark = pytest.mark.parametrize(
    "stored", [REPOSITORY / "tests/stored/format-1"], ids=lambda path: path.name
)


def test_a_model_gives_the_scores_that_it_gave(stored):
    model, inputs = load_model(stored / "run/t1-base"), torch.linspace(-2, 2, 3 * 64 * 64).view(1, 3, 64, 64)
    scores = model(inputs, [sample((64, 64))], mode="predict")[0].pred_instances.scores
    assert scores.tolist() == pytest.approx(read(stored / "scores.json"), rel=1e-3)
    assert model.dataset_meta["classes"] == ("disc", "triangle", "cross", "square", "unknown")


def test_a_head_on_a_frozen_transformer_finds_what_it_found(stored):
    inputs = torch.arange(3 * 56 * 56).sin().view(1, 3, 56, 56)
    found = load_model(stored / "frozen-vit")(inputs, [sample((56, 56))], mode="predict")[0].pred_instances
    for key, expected in read(stored / "frozen-vit/found.json").items():
        torch.testing.assert_close(found[key], torch.tensor(expected), rtol=1e-3, atol=1e-3)


def test_a_stage_config_that_calls_that_model_probdetr_builds_it(stored):
    model = load_model(stored / "frozen-vit")
    built = MODELS.build({**model.cfg.model, "type": "PROBDETR"})
    assert type(built) is type(model) and model.cfg.model.type == "ProposalDETR"


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
@torch.no_grad()
def test_a_taught_model_finds_what_it_found_and_has_its_exemplars(stored, folder):
    exemplars, detector = (
        load_exemplars(stored / "taught"),
        Detector(stored.parent / folder / "taught", "cpu"),
    )
    detector.model.precision = "float32"
    found, expected = detector(exemplars[0].path, raw=True).pred_instances, read(stored / "taught/found.json")
    assert found.label_names[:10] == expected["label_names"]
    assert found.scores[:10].tolist() == pytest.approx(expected["scores"], rel=1e-3)
    assert [[item.name for item in image.objects] for image in exemplars] == expected["exemplars"]


def test_a_memory_opens_whole(stored):
    path = stored / "run/t1-base/memory.json"
    assert Memory.load(path).images == {image["id"]: image["reasons"] for image in read(path)["images"]} != {}


def test_a_run_is_recognised_as_finished(stored, tmp_path, capsys):
    copy = shutil.copytree(stored, tmp_path / "copy")
    recipe = {**config_from_json((copy / "recipe.json").read_text()), "data_root": str(copy / "data")}
    assert run_recipe(recipe, copy / "run") == read(stored / "run/results.json")
    assert "t1-base: already done" in capsys.readouterr().out
