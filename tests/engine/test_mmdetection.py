"""A run's stages and models in MMDetection's own tools and APIs."""

import sys

import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine import Config
from mmengine.runner import Runner
from PIL import Image
from support import REPOSITORY, read, run, same_weights

from prob_owod import config_path, load_model
from prob_owod.errors import InputError


def test_importing_the_package_fills_the_registries():
    code = (
        "import prob_owod\n"
        "from mmdet.registry import DATASETS, HOOKS, METRICS, MODELS\n"
        "print(*MODELS.module_dict, *DATASETS.module_dict, *METRICS.module_dict, *HOOKS.module_dict)"
    )
    names = set(run(sys.executable, "-c", code).stdout.split())
    assert {"PROBDETR", "ProbObjectnessHead", "OWODDataset", "OWODMetric", "ExemplarMemoryHook"} <= names


def test_a_compiled_op_fails_with_its_name():
    from mmcv.ops import nms

    with pytest.raises(RuntimeError, match="`nms` is not part of mmcv-lite"):
        nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


def test_train_tool_repeats_a_stage_also_with_a_bare_resume(finished_run, tmp_path, tool):
    for _ in range(2):  # first with no checkpoint to resume from, then finished
        tool("train.py", finished_run / "configs/t2-learn.py", "--work-dir", tmp_path, "--resume")
        assert same_weights(tmp_path / "model.safetensors", finished_run / "t2-learn/model.safetensors")
        assert read(tmp_path / "memory.json") == read(finished_run / "t2-learn/memory.json")


def test_test_tool_prints_saves_and_draws(finished_run, tmp_path):
    files = (finished_run / "configs/t1-base.py", finished_run / "t1-base/epoch_2.pth")
    output = run(
        sys.executable, REPOSITORY / "tools/test.py", *files, "--work-dir", tmp_path, "--show-dir", "pictures"
    ).stdout
    assert "U-Recall" in output
    (saved,) = tmp_path.glob("*/owod_clean.json")
    assert read(saved) == read(finished_run / "results.json")["stages"]["t1-base"]["clean"]
    assert len(list(tmp_path.glob("*/pictures/*.png"))) == 9


def test_a_recipe_in_place_of_a_stage_points_to_prob_run(tmp_path):
    config = Config.fromfile(config_path("demo"))
    config.work_dir = str(tmp_path)
    with pytest.raises(InputError, match="give it to `prob run`"):
        Runner.from_cfg(config)


def test_another_tasks_weights_are_refused_for_testing(finished_run, tmp_path):
    config, weights = finished_run / "configs/t2-learn.py", str(finished_run / "t1-base/model.safetensors")
    with pytest.raises(InputError, match="checkpoint's classes"):
        init_detector(config, weights, device="cpu")
    config = Config.fromfile(config)
    config.update(work_dir=str(tmp_path), load_from=weights)
    with pytest.raises(InputError, match="checkpoint's classes"):
        Runner.from_cfg(config).test()


def test_every_inference_api_gives_the_same_boxes(finished_run, scenes, tmp_path):
    config, weights = str(finished_run / "configs/t2-replay.py"), str(finished_run / "model.safetensors")
    photo = tmp_path / "photo.png"
    Image.open(scenes / "test/00001.png").resize((300, 200)).save(photo)
    expected = inference_detector(load_model(finished_run), str(photo)).pred_instances
    model = init_detector(config, weights, device="cpu")
    assert model.dataset_meta["classes"][-3:] == ("star", "diamond", "unknown")
    for image in (str(photo), np.asarray(Image.open(photo))[..., ::-1].copy()):
        torch.testing.assert_close(inference_detector(model, image).pred_instances.bboxes, expected.bboxes)
    for given_config in (config, None):
        inferencer = DetInferencer(given_config, weights, device="cpu", show_progress=False)
        result = inferencer(str(photo), return_vis=True, pred_score_thr=0, out_dir=str(tmp_path / "out"))
        torch.testing.assert_close(torch.tensor(result["predictions"][0]["bboxes"]), expected.bboxes)
        assert (result["visualization"][0] != np.asarray(Image.open(photo))).any()
