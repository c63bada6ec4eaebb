"""The examples of docs/extending.md, as a user would run them."""

import sys

import pytest
import torch
from mmdet.registry import MODELS
from mmengine import Config
from support import (
    PROB,
    SHRUNK,
    cfg_options,
    manual_example,
    prob,
    read,
    refusal,
    run,
    same_weights,
    sample,
    shrunk_demo,
    tiny_model,
)

from prob_owod import load_model
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError
from prob_owod.workflows.run.reuse import FinishedTask
from prob_owod.workflows.run.stages import run_recipe

BRIEF = {**SHRUNK, "train_dataloader.num_workers": 0, "default_hooks.logger.interval": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = list(sys.path)
    yield tmp_path_factory.mktemp("examples")
    sys.path[:] = path


@pytest.fixture(scope="module")
def example(folder, scenes):
    def trained(name, *arguments, module=True):
        for file in [f"{name}_recipe.py"] + [f"{name}.py"] * module:
            (folder / file).write_text(manual_example("extending.md", file))
        imports = ["--import", folder / f"{name}.py"] * module
        places = ["--data-root", scenes, "--work-dir", folder / f"{name} run"]
        prob("run", folder / f"{name}_recipe.py", *imports, *places, *arguments, *cfg_options(BRIEF))
        return folder / f"{name} run"

    return trained


def log_of(stage):
    return "".join(path.read_text() for path in stage.glob("*/*.log"))


def test_another_detr_goes_through_all_stages(example):
    done = example("conditional")
    assert type(load_model(done)).__name__ == "PROBConditionalDETR"
    assert read(done / "t2-learn/memory.json")["classes_without_exemplars"] == []


def test_a_model_with_a_users_class_loads_only_through_import(example, folder, scenes, tmp_path):
    done, photo = example("cauchy", "--last-task", 1), scenes / "test/00001.png"
    detect = ["detect", photo, "--model", done, "--raw", "--out", tmp_path]
    assert "--import MODULE" in run("env", "-C", folder, PROB, *detect, ok=False).stderr
    run("env", "-C", folder, PROB, *detect, "--import", "cauchy")
    assert min(box["objectness"] for box in read(tmp_path / "detections.json")["annotations"]) > 0
    prob(
        "eval",
        "--data",
        scenes,
        "--model",
        done,
        "--import",
        folder / "cauchy.py",
        "--json",
        tmp_path / "e.json",
    )
    expected = read(done / "results.json")["stages"]["t1-base"]["clean"]
    assert read(tmp_path / "e.json")["unknown_recall"] == expected["unknown_recall"]
    assert "No module named 'absent'" in refusal("export", "--import", "absent", "--out", tmp_path / "m.onnx")
    assert "another module named 'json'" in refusal(*detect, "--import", tmp_path / "json.py")


def test_mmdetections_losses_and_assigner_train_and_are_stored(example, finished_run):
    done = example("losses", "--last-task", 1, module=False)
    assert not same_weights(done / "model.safetensors", finished_run / "t1-base/model.safetensors")
    parts = load_model(done).bbox_head.criterion.custom
    assert [type(part).__name__ for part in parts] == [
        "VarifocalLoss",
        "SmoothL1Loss",
        "CIoULoss",
        "HungarianAssigner",
    ]


def test_an_extra_loss_sees_the_model_that_ended_the_previous_task(example, finished_run):
    done = example("distillation", "--from-run", finished_run)
    assert not same_weights(done / "t2-learn/model.safetensors", finished_run / "t2-learn/model.safetensors")
    for stage in ("t2-learn", "t2-replay"):
        assert "loss_distill" in log_of(done / stage)
        assert {
            "type": "PreviousModelHook",
            "previous": f"{done}/t1-base/model.safetensors",
        } in Config.fromfile(done / f"configs/{stage}.py").custom_hooks
    assert load_model(done).state_dict().keys() == load_model(finished_run).state_dict().keys()


def test_a_source_labels_the_objects_of_later_tasks(example, scenes):
    done = example("bright", "--last-task", 1)
    known = set(load_model(done).classes.known)
    images = [
        image for image in read_annotations(scenes, "train").images if known & {o.name for o in image.objects}
    ]
    later = sum(item.name not in known for image in images for item in image.objects)
    (count,) = {
        int(line.split()[-9]) for line in log_of(done / "t1-base").splitlines() if "join the labels" in line
    }
    assert later <= count <= 2 * later


def test_a_query_labeller_chooses_the_positives_of_unknown(example):
    done = example("most_central", "--last-task", 1)
    model = load_model(done).train()
    seen = []
    model.bbox_head.classifier.register_forward_hook(
        lambda _, given, logits: seen.append(logits) or logits.retain_grad()
    )
    losses = model(
        torch.randn(1, 3, 64, 64), [sample((64, 64), boxes=[[5, 5, 30, 30]], labels=[0])], mode="loss"
    )
    (losses["loss_cls"] + losses["d0.loss_cls"]).backward()
    assert (seen[0].grad[..., -1] < 0).sum((1, 2)).tolist() == [3, 3]


def test_a_selector_of_the_users_on_another_runs_model(example, finished_run, scenes):
    done = example("largest", "--from-run", finished_run, "--last-task", 1)
    objects = [item for image in read_annotations(scenes, "train").images for item in image.objects]
    for reason in (
        reason for image in read(done / "t1-base/memory.json")["images"] for reason in image["reasons"]
    ):
        widths = sorted(
            (item.box[2] - item.box[0] for item in objects if item.name == reason["class"]), reverse=True
        )
        assert (reason["why"], reason["box"][2] - reason["box"][0]) == ("largest", widths[reason["rank"] - 1])


@MODELS.register_module()
class Foreground(torch.nn.Linear):
    def __init__(self, name="loss_foreground"):
        super().__init__(64, 1)
        self.name = name

    def forward(self, step):
        return {self.name: super().forward(step.current.decoded.queries).square().mean()}


def test_an_extra_loss_with_weights_can_join_a_later_task(scenes, finished_run, tmp_path):
    recipe = shrunk_demo(scenes, **{"model.extra_losses": [{"type": "Foreground"}], "stages.replay": None})
    run_recipe(recipe, tmp_path, start=FinishedTask(finished_run))
    first, second = (load_model(tmp_path / stage).extra_losses[0].weight for stage in ("t1-base", "t2-learn"))
    assert 0 < (first - second).abs().max() < 0.01


@pytest.mark.parametrize("name", ["foreground", "loss_cls"])
def test_an_extra_loss_that_would_not_train_or_would_replace_one_is_refused(name):
    model = tiny_model(**{"model.extra_losses": [{"type": "Foreground", "name": name}]})
    with pytest.raises(InputError, match=f"returns .'{name}'"):
        model(torch.randn(1, 3, 64, 64), [sample((64, 64))], mode="loss")
