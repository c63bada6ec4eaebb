import json
import shutil

import numpy as np
import pytest
from filelock import FileLock
from mmdet.apis import inference_detector
from support import cfg_options, prob, read, same_weights, shrunk_demo, shrunk_dinov2

from prob_owod import load_model
from prob_owod.errors import InputError
from prob_owod.models.settings import InferenceSettings
from prob_owod.workflows.run.stages import run_recipe

STAGES = ["t1-base", "t2-learn", "t2-replay"]


def relabelled(scenes, folder, names):
    """A copy of the scenes whose training labels of these classes are replaced by invented ones."""
    shutil.copytree(scenes, folder)
    path = folder / "annotations/instances_train.json"
    content = read(path)
    ids = [category["id"] for category in content["categories"] if category["name"] in names]
    content["categories"].insert(0, {"id": 99, "name": "aardvark"})
    rng = np.random.default_rng(0)
    untouched = [entry for entry in content["annotations"] if entry["category_id"] not in ids]
    invented = [
        {
            "image_id": image["id"],
            "category_id": int(rng.choice([*ids, 99])),
            "bbox": rng.integers(5, 45, 4).tolist(),
        }
        for image in content["images"][::2]
    ]
    path.write_text(json.dumps({**content, "annotations": invented + untouched}))
    return folder


@pytest.mark.parametrize("recipe", [shrunk_demo, shrunk_dinov2])
def test_labels_of_future_classes_change_nothing_in_training(recipe, scenes, tmp_path):
    def train(data, name):
        run_recipe(recipe(data, tasks=[["disc", "triangle"], ["cross"]]), tmp_path / name)
        return tmp_path / name

    original = train(scenes, "original")
    future = train(relabelled(scenes, tmp_path / "a", ["square", "star", "diamond"]), "future")
    for stage in STAGES:
        assert same_weights(original / stage / "model.safetensors", future / stage / "model.safetensors")
    assert read(original / "t2-learn/memory.json") == read(future / "t2-learn/memory.json")

    # The labels of task 2 are the future for task 1, and matter from task 2 on.
    second = train(relabelled(scenes, tmp_path / "b", ["cross"]), "second")
    assert same_weights(original / "t1-base/model.safetensors", second / "t1-base/model.safetensors")
    assert read(original / "t1-base/memory.json") == read(second / "t1-base/memory.json")
    assert not same_weights(original / "t2-learn/model.safetensors", second / "t2-learn/model.safetensors")


def test_a_finished_run_can_be_moved_and_trains_nothing_again(scenes, finished_run, tmp_path, capsys):
    shutil.copytree(finished_run, tmp_path / "moved")
    (tmp_path / "moved/t2-replay/metrics.json").unlink()
    results = run_recipe(shrunk_demo(shutil.copytree(scenes, tmp_path / "data")), tmp_path / "moved")
    assert results == read(finished_run / "results.json")
    assert "epochs of" not in capsys.readouterr().out


def test_a_replaced_model_is_tested_again(scenes, finished_run, tmp_path, capsys):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    shutil.copy(folder / "t2-learn/model.safetensors", folder / "t2-replay")
    stages = run_recipe(shrunk_demo(scenes), folder)["stages"]
    assert stages["t2-replay"] == stages["t2-learn"]
    assert "t2-replay: already done" not in capsys.readouterr().out


def test_a_misspelt_option_is_named_and_can_be_corrected(scenes, tmp_path):
    with pytest.raises(InputError, match="num_querys"):
        run_recipe(shrunk_demo(scenes, **{"model.num_querys": 9}), tmp_path)
    run_recipe(shrunk_demo(scenes, **{"model.num_queries": 9}), tmp_path, configs_only=True)
    assert "num_queries=9" in (tmp_path / "configs/t1-base.py").read_text()


def test_a_changed_recipe_or_dataset_does_not_resume(scenes, finished_run, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    with pytest.raises(InputError, match=r"other stages\.learn\.lr"):
        run_recipe(shrunk_demo(scenes, **{"stages.learn.lr": 0.1}), folder)
    with pytest.raises(InputError, match="other annotations"):
        run_recipe(shrunk_demo(relabelled(scenes, tmp_path / "data", ["star"])), folder)


def test_a_busy_folder_or_a_users_files_are_left_alone(scenes, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another run"):
        run_recipe(shrunk_demo(scenes), tmp_path)
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="left as it is"):
        run_recipe(shrunk_demo(scenes), tmp_path)
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_class_that_a_later_task_lacks_stops_the_run_before_it_starts(scenes, tmp_path):
    with pytest.raises(InputError, match="none of the classes"):
        run_recipe(shrunk_demo(scenes, tasks=[["disc"], ["moon"]]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_broken_test_image_stops_the_run_before_it_starts(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "test/00003.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"00003\.png is not a readable image"):
        run_recipe(shrunk_demo(data), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_memory_records_the_objectness_that_inference_gives(scenes, finished_run):
    model, memory = load_model(finished_run / "t1-base"), read(finished_run / "t1-base/memory.json")
    model.bbox_head.settings = InferenceSettings(max_per_img=1000)
    assert 4 <= len(memory["images"]) <= 8
    for image in memory["images"]:
        found = inference_detector(model, str(scenes / "train" / f"{int(image['id']):05}.png")).pred_instances
        for reason in image["reasons"]:
            assert (found.objectness - reason["objectness"]).abs().min() < 1e-6


def test_three_increments_with_random_exemplars_and_the_full_gaussian(scenes, tmp_path):
    tasks = [["star", "disc"], ["cross", "triangle"], ["square", "diamond"]]
    options = {
        "exemplars.strategy": "random",
        "model.bbox_head.objectness.gaussian": "full",
        "train_cfg.max_epochs": 1,
    }
    results = run_recipe(shrunk_demo(scenes, tasks=tasks, **options), tmp_path)
    names = [name for task in tasks for name in task]
    assert list(results["stages"]) == [*STAGES, "t3-learn", "t3-replay"]
    assert load_model(tmp_path).dataset_meta["classes"] == (*names, "unknown")
    kept = {
        (r["class"], r["why"])
        for image in read(tmp_path / "t3-learn/memory.json")["images"]
        for r in image["reasons"]
    }
    assert kept == {(name, "random") for name in names}


def test_the_papers_model_runs_voc_10_10_on_photographs(shared, tmp_path):
    options = {
        "train_cfg.max_epochs": 1,
        "image_scale": 0.06,
        "exemplars.budget_per_class": 1,
        "model.encoder.num_layers": 1,
        "model.decoder.num_layers": 2,
    }
    data = ["--data-root", shared / "data/voc2007_sample"]
    output = prob(
        "run", "prob-r50-in1k-voc-10+10", *data, "--work-dir", tmp_path, *cfg_options(options)
    ).stdout
    assert "Protocol clean, 11-point AP50, 32 images" in output
    assert "Protocol paper" in output
    stages = read(tmp_path / "results.json")["stages"]
    assert list(stages) == STAGES
    assert stages["t1-base"]["clean"]["unknown_recall"] is not None
    assert len(read(tmp_path / "t2-learn/memory.json")["images"]) == 20
    shutil.rmtree(tmp_path)  # over a gigabyte
