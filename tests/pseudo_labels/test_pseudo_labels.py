import pytest
import torch
from mmdet.apis import inference_detector
from mmdet.registry import DATASETS
from mmengine import Config
from mmengine.runner import Runner
from support import on_two_ranks, same_weights, shrunk_demo, shrunk_dinov2
from torchvision.ops import box_iou

from prob_owod import load_model
from prob_owod.datasets.dataset import PseudoLabel
from prob_owod.errors import InputError
from prob_owod.workflows.run.stages import run_recipe

OPTIONS = {"pseudo_labels.min_score": 0.0, "pseudo_labels.unknown_per_image": 6}


@pytest.fixture(scope="module")
def dinov2_run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dinov2")
    run_recipe(shrunk_dinov2(scenes, **OPTIONS), folder)
    return folder


def trained(folder, stage, work_dir, **changes):
    config = Config.fromfile(folder / f"configs/{stage}.py")
    config.update(work_dir=str(work_dir), **changes)
    runner = Runner.from_cfg(config)
    runner.train()
    return runner


def test_a_learn_stage_gets_the_previous_models_objects_and_clusters(dinov2_run, scenes, tmp_path):
    dataset = trained(dinov2_run, "t2-learn", tmp_path).train_dataloader.dataset
    teacher = load_model(dinov2_run / "t1-base")
    teacher.cfg.test_dataloader.dataset.pipeline[1].scale = (84, 84)
    for index in range(len(dataset)):
        record = dataset.get_data_info(index)["record"]
        real = torch.tensor([item.box for item in record.objects])
        old, unknown = (
            torch.tensor([item.box for item in dataset.pseudo_labels[record.id] if item.label in labels])
            for labels in ((0, 1), (3,))
        )
        assert len(old) + len(unknown) == len(dataset.pseudo_labels[record.id])  # none of the new class
        assert 0 < len(unknown) <= 6 and box_iou(unknown, real).max() < 0.5
        found = inference_detector(teacher, str(record.path)).pred_instances
        assert box_iou(old, found.bboxes[found.labels < 2]).amax(1).min() > 0.9
        assert box_iou(old, real).max() < 0.7


def test_self_training_ranks_the_previous_models_unknown_boxes(dinov2_run, tmp_path):
    teacher = dinov2_run / "t1-base"
    hook = {"type": "PseudoLabelHook", "previous": str(teacher), "source": "previous", "half_rank": 2}
    hook |= {"min_score": 2, "unknown_per_image": 3}
    dataset = trained(dinov2_run, "t1-base", tmp_path, custom_hooks=[hook]).train_dataloader.dataset
    teacher, pairs = load_model(teacher), []
    teacher.cfg.test_dataloader.dataset.pipeline[1].scale = (84, 84)
    for index in range(len(dataset)):
        record = dataset.get_data_info(index)["record"]
        found = inference_detector(teacher, str(record.path)).pred_instances
        found = found[found.labels == 2]
        for label in dataset.pseudo_labels[record.id]:
            iou, row = box_iou(torch.tensor([label.box]), found.bboxes.clamp(0, 96))[0].max(0)
            assert label.label == 2 and iou > 0.9
            pairs.append((label.confidence, found.scores[row].item()))
    confidences, scores = torch.tensor(sorted(pairs, reverse=True)).T
    assert len(pairs) == 3 * len(dataset) and scores.diff().max() < 0.02 * scores.max()
    assert confidences[[0, 2 * len(dataset)]].tolist() == [1, 0.5]


def test_a_resumed_learn_stage_keeps_its_teacher(dinov2_run, tmp_path):
    trained(dinov2_run, "t2-learn", tmp_path / "whole")
    trained(
        dinov2_run, "t2-learn", tmp_path / "rest", resume=True, load_from=str(tmp_path / "whole/epoch_1.pth")
    )
    assert same_weights(tmp_path / "rest/model.safetensors", dinov2_run / "t2-learn/model.safetensors")


def test_it_trains_without_the_cache(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    results = run_recipe(shrunk_dinov2(scenes, tasks=[["disc"]], feature_cache=False), tmp_path / "run")
    assert results["stages"]["t1-base"]["clean"]["unknown_recall"] > 0
    assert not (tmp_path / "cache/prob-owod").exists()


def test_two_ranks_train_it(scenes, tmp_path):
    run_recipe(shrunk_dinov2(scenes), tmp_path, configs_only=True)
    output = on_two_ranks("dist_train.sh", tmp_path / "configs/t1-base.py", 2).stdout
    assert "model-labelled objects join the labels" in output
    assert load_model(tmp_path / "t1-base").bbox_head.objectness.mean.any()


def test_confidences_stay_with_their_boxes_through_a_crop(scenes):
    steps = [{"type": name} for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]
    steps.insert(2, {"type": "RandomCrop", "crop_size": (40, 40), "allow_negative_crop": True})
    settings = {"tasks": [["disc"]], "data_root": str(scenes), "split": "train", "pipeline": steps}
    dataset = DATASETS.build({"type": "OWODDataset", **settings})
    # Columns whose height gives their confidence away are cut at the sides only.
    guesses = [PseudoLabel((x, 44, x + 8, 45 + x / 8), 1, (1 + x / 8) / 20) for x in range(0, 96, 8)]
    dataset.pseudo_labels[dataset.get_data_info(0)["img_id"]] = guesses
    checked = 0
    for _ in range(20):
        objects = dataset[0]["data_samples"].gt_instances
        assert (objects.scores[objects.labels == 0] == 1).all()
        _, top, _, bottom = objects.bboxes.tensor.T
        whole = (objects.labels == 1) & (top > 0) & (bottom < 40)
        torch.testing.assert_close(objects.scores[whole], (bottom - top)[whole] / 20)
        checked += whole.sum()
    assert checked


def test_clusters_of_a_backbone_that_trains_are_refused(scenes, tmp_path):
    with pytest.raises(InputError, match="needs a frozen backbone"):
        run_recipe(shrunk_demo(scenes, pseudo_labels={}), tmp_path)
