"""A run that starts from another, settings that change on the way, and validation."""

import json
import shutil

import pytest
from support import SHRUNK, cfg_options, prob, read, refusal, same_weights, shrunk_demo

from prob_owod import load_model
from prob_owod.datasets.protocol.views import is_held_out
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError
from prob_owod.workflows.run.reuse import FinishedTask
from prob_owod.workflows.run.stages import run_recipe


@pytest.fixture
def first_task(finished_run, tmp_path):
    """As after `--last-task 1`."""
    return shutil.copytree(
        finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("t2-learn", "t2-replay")
    )


def test_a_run_from_anothers_first_task_ends_as_if_it_had_trained_it(scenes, finished_run, tmp_path):
    command = ["run", "demo", "--data-root", scenes, "--work-dir", tmp_path, "--from-run", finished_run]
    output = prob(*command, *cfg_options(SHRUNK)).stdout
    assert f"t1-base: its model is from {finished_run}\n" in output and "t1-base: 2 epochs" not in output
    assert same_weights(tmp_path / "model.safetensors", finished_run / "model.safetensors")
    results = read(tmp_path / "results.json")
    assert results["stages"] == read(finished_run / "results.json")["stages"]
    assert list(results["reused"]) == ["t1-base"]
    assert "epochs of" not in prob(*command, *cfg_options(SHRUNK)).stdout
    assert "weights of its own" in refusal(*command, "--from-task", 2, *cfg_options(SHRUNK))


def test_another_exemplar_policy_gets_its_own_memory_in_either_way(
    scenes, finished_run, first_task, tmp_path, capsys
):
    recipe = shrunk_demo(scenes, **{"exemplars.strategy": "herding"})
    run_recipe(recipe, tmp_path / "other", last_task=1, start=FinishedTask(finished_run))
    run_recipe(recipe, first_task, last_task=1)
    output = capsys.readouterr().out
    assert "a run with other exemplars.strategy" in output and "epochs of" not in output
    run_recipe(recipe, tmp_path / "whole", last_task=1)
    memories = [
        read(folder / "t1-base/memory.json")
        for folder in (tmp_path / "other", first_task, tmp_path / "whole")
    ]
    assert memories[0] == memories[1] == memories[2]
    assert {reason["why"] for image in memories[0]["images"] for reason in image["reasons"]} == {"herding"}


@pytest.mark.parametrize(
    ("options", "task", "message"),
    [
        ({"tasks": [["disc"], ["star"]]}, 1, "this recipe's t1-base knows"),
        ({"model.num_queries": 9}, 1, "another architecture"),
        ({}, 2, "has not finished t2-learn"),
        ({}, 3, "no task 3"),
    ],
)
def test_a_run_that_does_not_fit_is_refused_and_nothing_is_taken(
    scenes, first_task, tmp_path, options, task, message
):
    with pytest.raises(InputError, match=message):
        run_recipe(shrunk_demo(scenes, **options), tmp_path / "new", start=FinishedTask(first_task, task))
    assert not list((tmp_path / "new").glob("t*"))


def test_stages_that_have_not_begun_may_change(scenes, finished_run, first_task, capsys):
    later = {
        "stages.learn.epochs": 1,
        "stages.replay": None,
        "tasks": [["disc", "triangle", "cross", "square"], ["star"]],
    }
    results = run_recipe(shrunk_demo(scenes, **later), first_task)
    output = capsys.readouterr().out
    assert "t1-base: already done" in output and "t2-learn: 1 epochs" in output
    assert list(results["stages"]) == ["t1-base", "t2-learn"]
    assert same_weights(first_task / "t1-base/model.safetensors", finished_run / "t1-base/model.safetensors")


@pytest.mark.parametrize("key", ["stages.base.epochs", "randomness.seed", "model.bbox_head.loss.cls_weight"])
def test_a_stage_that_has_begun_may_not(scenes, first_task, key):
    with pytest.raises(InputError, match=f"other .*{key}"):
        run_recipe(shrunk_demo(scenes, **{key: 3, "stages.learn.epochs": 1}), first_task)


def test_nor_may_its_data_change_along_with_a_later_stage(scenes, first_task, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    shutil.copy(data / "train/00002.png", data / "train/00001.png")
    with pytest.raises(InputError, match="other images"):
        run_recipe(shrunk_demo(data, **{"stages.learn.epochs": 1}), first_task)


def test_nor_a_memory_that_has_been_used(scenes, finished_run, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    with pytest.raises(InputError, match=r"other exemplars\.strategy"):
        run_recipe(shrunk_demo(scenes, **{"exemplars.strategy": "random"}), folder)


def test_validation_keeps_its_images_from_training_and_saves_the_best(scenes, tmp_path, capsys):
    run_recipe(
        shrunk_demo(scenes, validation={"hold_out": 0.3}, exemplars={"budget": 99, "per_class": 99}), tmp_path
    )
    images = read_annotations(scenes, "train").images
    held_out = {image.id for image in images if is_held_out(image, 0.3)}
    remembered = {image["id"] for image in read(tmp_path / "t2-learn/memory.json")["images"]}
    assert held_out and remembered == {image.id for image in images} - held_out
    assert f"t1-base: 2 epochs of {len(remembered)} images" in capsys.readouterr().out
    for stage in ("t1-base", "t2-replay"):
        (scalars,) = (tmp_path / stage).glob("*/vis_data/scalars.json")
        lines = [
            line for line in map(json.loads, scalars.read_text().splitlines()) if "owod/known_mAP" in line
        ]
        assert [line["owod/images"] for line in lines] == [len(held_out)] * 2
        best = max(lines, key=lambda line: line["owod/known_mAP"])["step"]
        (saved,) = (tmp_path / stage).glob("best_*.pth")
        assert saved.name == f"best_owod_known_mAP_epoch_{best}.pth"
    assert load_model(saved).classes == load_model(tmp_path).classes


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"split": "test"}, "a test split"),
        ({"split": "train"}, "also trained on"),
        ({"hold_out": 1e-9}, "leaves no validation images"),
        ({"interval": 2}, "either a `split`"),
        ({"hold_out": 0.3, "save_best": "mAP"}, "known_mAP"),
        ({"holdout": 0.3}, "validation.hold_out"),
    ],
)
def test_a_wrong_validation_is_refused_before_training(scenes, tmp_path, validation, message):
    with pytest.raises(InputError, match=message):
        run_recipe(shrunk_demo(scenes, validation=validation), tmp_path / "run")
    assert not (tmp_path / "run").exists()
