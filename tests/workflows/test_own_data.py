"""`prob train` and `prob teach`, on generated scenes."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector
from PIL import Image
from support import cfg_options, detections, prob, read, refusal, same_weights, sample, tiny_model

from prob_owod import Detector, load_model
from prob_owod.classes import TaskClasses
from prob_owod.datasets.formats.coco import REVIEW_DESCRIPTION
from prob_owod.datasets.formats.coco_writing import write_coco
from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.datasets.images.scenes import write_scenes
from prob_owod.datasets.protocol.splitting import has_box
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError
from prob_owod.evaluation.curves import Curve
from prob_owod.evaluation.scoring import evaluate
from prob_owod.evaluation.validation import ValidationResult
from prob_owod.inference.datasets import predict_records
from prob_owod.workflows.finetune import train
from prob_owod.workflows.finetune.report import class_rows
from prob_owod.workflows.finetune.teach import teach_model
from prob_owod.workflows.finetune.train import settings_for, side_for, train_model
from prob_owod.workflows.run.progress import RunProgress

ODD = "<script>alert('=1+1')</script> {{ 1 }} $x"
SHORT = {"stages.base.epochs": 20, "stages.base.warmup_steps": 2, "exemplars.per_class": 6}
SIDES = train._SIDES
SHORTEST = {"stages.base.epochs": 2}


@pytest.fixture(scope="module", autouse=True)
def small_input():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(train, "_SIDES", [(0, 168, 168)])
        yield


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    write_scenes(root, {"train": 48, "test": 24}, seed=3)
    return root


def labelled(shapes, path, images, **names):
    """A dataset of its own, of some training scenes. ``names`` renames the classes that it labels."""
    records = []
    for image in read_annotations(shapes, "train").images[images]:
        objects = tuple(item._replace(name=names[item.name]) for item in image.objects if item.name in names)
        (path / "images").mkdir(parents=True, exist_ok=True)
        records.append(replace(image, path=Path(shutil.copy(image.path, path / "images")), objects=objects))
    write_coco(path / "labels.json", records)
    return path


def ap_by_class(model, shapes, **names):
    detector, images = Detector(model), read_annotations(shapes, "test").images
    classes = TaskClasses(
        (), tuple({v: k for k, v in names.items()}.get(n, n) for n in detector.classes[:-1])
    )
    found = predict_records(detector, images)
    report, validation_result = evaluate(images, found, classes), ValidationResult.of(images, found, classes)
    assert [
        validation_result.curve(label).average_precision() for label in range(len(classes.known))
    ] == list(report["AP_by_class"].values())
    return report["AP_by_class"]


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    """Moved away from where it was trained, and with its dataset gone."""
    folder = tmp_path_factory.mktemp("trained")
    data = labelled(shapes, folder / "data", slice(None), disc=ODD, cross="cross", star="star")
    train_model(data, folder / "first", [ODD, "cross"], SHORT | {"stages.base.epochs": 26})
    shutil.rmtree(data)
    return (folder / "first").rename(folder / "model")


@pytest.fixture(scope="module")
def taught(trained, shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    data = labelled(shapes, folder / "data", slice(24), star="star", square="unknown")
    result = prob("teach", "--model", trained, "--data", data, "--out", folder / "model", *cfg_options(SHORT))
    (folder / "output.txt").write_text(result.stdout)
    assert "star (new)" in result.stdout and "WARNING" not in result.stdout
    shutil.rmtree(data)
    return folder / "model"


def test_a_trained_model_finds_its_classes_and_reports_on_them(trained, shapes):
    assert min(ap_by_class(trained, shapes, disc=ODD).values()) > 70
    assert {path.name for path in trained.glob("[!.]*")} == {
        "model.safetensors",
        "exemplars",
        "report.html",
        "report.json",
        "run.json",
    }
    report, test_cfg = read(trained / "report.json"), load_model(trained).test_cfg
    assert [row["name"] for row in report["classes"]] == [ODD, "cross", "unknown"] and report["held_out"]
    assert [row["threshold"] for row in report["classes"]] == [
        *test_cfg.known_threshold,
        test_cfg.unknown_threshold,
    ]
    page = (trained / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<polyline") == 4
    exemplars = read_annotations(trained / "exemplars").images
    assert {item.name for image in exemplars for item in image.objects} == {ODD, "cross"}  # and no star
    for path in trained.rglob("*.*"):
        assert str(trained.parent).encode() not in path.read_bytes()


def test_teaching_adds_a_class_and_leaves_the_old_ones_as_they_were(trained, taught, shapes):
    assert ap_by_class(taught, shapes, disc=ODD)["star"] > 70
    photo = str(shapes / "test/00001.png")
    before, after = (
        inference_detector(load_model(model), photo).pred_instances for model in (trained, taught)
    )
    before, after = before[before.labels < 2], after[after.labels < 2]
    assert (
        len(after) > 2
        and after.bboxes.equal(before.bboxes[: len(after)])
        and after.scores.equal(before.scores[: len(after)])
    )
    assert load_model(taught).dataset_meta["previous_classes"] == (ODD, "cross")


def test_partial_labels_give_counts_and_no_accuracy(taught):
    (
        *old,
        star,
    ) = read(taught / "report.json")["classes"]
    assert [star[key] for key in ("AP", "precision", "recall", "threshold")] == [None, None, None, 0.25]
    assert star["found_before"] == 0 < star["found"] <= star["objects"]
    assert all(row["AP"] > 70 and row["found"] == row["found_before"] > 0 for row in old)  # by the exemplars
    output = (taught.parent / "output.txt").read_text()
    assert "Only some objects of star are labelled" in output and "features need about" in output
    assert f"send only {taught}/model.safetensors" in output.splitlines()[-1]
    assert b"/tmp" not in (taught / "model.safetensors").read_bytes()[:100_000]


def test_a_review_is_partial_though_all_its_crops_are_named(trained, shapes, tmp_path, capsys):
    data = labelled(shapes, tmp_path / "data", slice(8), star="star", cross="cross")
    content = read(data / "labels.json") | {"info": {"description": REVIEW_DESCRIPTION}}
    (data / "labels.json").write_text(json.dumps(content))
    options = {**SHORTEST, "model.test_cfg.known_threshold": 0.999}
    rows = teach_model(trained, data, tmp_path / "model", options=options)["classes"]
    crosses = sum(item.name == "cross" for image in read_annotations(data).images for item in image.objects)
    assert (
        f"skips {crosses} boxes of classes that the model knows ({crosses} cross)" in capsys.readouterr().out
    )
    assert rows[-1]["partly_labelled"] and load_model(tmp_path / "model").test_cfg.known_threshold == 0.999
    exemplars = read_annotations(tmp_path / "model/exemplars").images
    assert [image.is_partial for image in exemplars] == [has_box(image, ["star"]) for image in exemplars]


def test_a_class_that_gets_no_box_has_no_ap():
    images = [ImageRecord("a", Path(), 9, 9, (LabelledObject("kite", (0, 0, 5, 5)),))]
    found = detections(([0], [[0, 0, 5, 5]], [0.1]))
    validation_result = ValidationResult.of(images, found, TaskClasses((), ("kite",)))
    (shown,), (hidden,) = (
        class_rows(validation_result, ["kite"], [threshold], ()) for threshold in (0.05, 0.25)
    )
    figures = ("AP", "precision", "recall", "found")
    assert [shown[key] for key in figures] == [100, 100, 100, 1]
    assert [hidden[key] for key in figures] == [None, None, 0, 0]


@pytest.mark.parametrize("name", ["labels.json", "classes.txt"])
def test_a_model_in_its_datasets_folder_spoils_neither(name, shapes, tmp_path, monkeypatch):
    data = labelled(shapes, tmp_path / "data", slice(6), disc="disc")
    if name == "classes.txt":  # YOLO, whose images are all those below the folder
        (data / "labels.json").unlink()
        (data / name).write_text("disc")
        for path in (data / "images").rename(data / "photos").iterdir():
            path.with_suffix(".txt").write_text("0 .5 .5 .3 .3")
    before, delete, still_open = read_annotations(data).images, shutil.rmtree, []

    def deleting(folder, **options):  # neither Windows nor NFS deletes a file that is open
        links = (os.path.realpath(path) for path in Path("/proc/self/fd").glob("*"))
        still_open.extend(link for link in links if link.startswith(str(folder)))
        delete(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", deleting)
    report = train_model(data, data, options=SHORTEST)
    assert read_annotations(data).images == before and not still_open
    assert train_model(data, data, options=SHORTEST) == report


@pytest.mark.parametrize("with_exemplars", [True, False])
def test_teaching_again_keeps_what_was_taught(taught, shapes, tmp_path, with_exemplars):
    model = (
        taught
        if with_exemplars
        else shutil.copy(taught / "model.safetensors", tmp_path / "alone.safetensors")
    )
    data = labelled(shapes, tmp_path / "data", slice(24, 48), triangle="triangle")
    teach_model(model, data, tmp_path / "model", options=SHORT)
    before, after = (ap_by_class(path, shapes, disc=ODD) for path in (taught, tmp_path / "model"))
    assert list(after) == ["disc", "cross", "star", "triangle"] and after["triangle"] > 60
    assert all(after[name] > value - 3 for name, value in before.items())
    heads = sum(key.endswith("classifier.bias") for key in load_model(tmp_path / "model").state_dict())
    assert heads == (2 if with_exemplars else 3)
    kept = {
        item.name for image in read_annotations(tmp_path / "model/exemplars").images for item in image.objects
    }
    assert kept - {"unknown"} == {"triangle", *((ODD, "cross", "star") if with_exemplars else ())}


def test_the_same_command_resumes_and_no_other_may_use_its_folder(shapes, tmp_path, monkeypatch):
    data = labelled(shapes, tmp_path / "data", slice(8), disc="disc", cross="cross")
    monkeypatch.setattr("prob_owod.workflows.finetune.job._CHECKPOINT_IMAGES", 1)
    report = train_model(data, tmp_path / "whole", options=SHORTEST)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunProgress, "before_train_epoch", lambda _, runner: 1 / (1 - runner.epoch))
        train_model(data, tmp_path / "broken", options=SHORTEST)
    with pytest.raises(InputError, match="holds a run with other"):
        train_model(data, tmp_path / "broken", ["disc"], SHORTEST)
    assert train_model(data, tmp_path / "broken", options=SHORTEST) == report
    assert same_weights(tmp_path / "whole/model.safetensors", tmp_path / "broken/model.safetensors")
    monkeypatch.setattr(RunProgress, "before_train", None)
    (mine := tmp_path / "whole/training/notes").mkdir(parents=True)
    assert train_model(data, tmp_path / "whole", options=SHORTEST) == report and mine.exists()
    Image.new("RGB", (96, 96)).save(next((data / "images").iterdir()))
    with pytest.raises(InputError, match="other images"):
        train_model(data, tmp_path / "whole", options=SHORTEST)


def test_mistakes_are_named_before_any_training(trained, finished_run, shapes, tmp_path):
    data, out = (
        labelled(shapes, tmp_path / "data", slice(8), cross="cross", disc="Cross", star="star"),
        tmp_path / "out",
    )
    with pytest.raises(InputError, match="differ only in case"):
        train_model(data, out)
    with pytest.raises(InputError, match=r"Asked for \['dog'\], found \['Cross', 'cross', 'star'\]"):
        train_model(data, out, ["dog"])
    with pytest.raises(InputError, match="no class to learn"):
        teach_model(trained, data, out, ["cross"])
    with pytest.raises(InputError, match="not built on a frozen DINOv2"):
        teach_model(finished_run, data, out)
    data = labelled(shapes, tmp_path / "stars", slice(8), star="star")
    weights = (trained / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="another folder"):
        teach_model(trained, data, trained)
    assert (trained / "model.safetensors").read_bytes() == weights
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="left as it is"):
        train_model(data, tmp_path)
    cut = sorted((data / "images").iterdir())[0]
    cut.write_bytes(cut.read_bytes()[:300])
    assert cut.name in refusal("train", "--data", data, "--out", out)
    assert not out.exists()


def test_small_objects_get_more_pixels_and_crowds_more_queries(monkeypatch):
    def dataset(side, count):
        return [ImageRecord("", Path(), 4000, 3000, (LabelledObject("a", (0, 0, side, side)),) * count)]

    monkeypatch.setattr(train, "_SIDES", SIDES)
    assert [side_for(dataset(side, 1), ["a"]) for side in (900, 180, 80, 20)] == [448, 672, 1120, 1680]
    sparse, crowded = (settings_for(dataset(900, count), ["a"], 448) for count in (2, 150))
    assert sparse["model.test_cfg.max_per_img"] == 100
    assert crowded["model.test_cfg.max_per_img"] > 150 and crowded["model.decoder.train_queries"] >= 450


def test_a_large_image_goes_through_the_backbone_in_tiles():
    backbone = tiny_model(recipe="prob-dinov2-s-voc", **{"model.backbone.window": 4}).backbone
    image = torch.randn(1, 3, 4 * 14, 7 * 14)
    tiles = [backbone(tile)[-1] for tile in image.split(4 * 14, dim=3)]
    torch.testing.assert_close(backbone(image)[-1], torch.cat(tiles, dim=3))


def test_a_crowd_region_gives_its_class_no_negatives():
    model, images = tiny_model(recipe="prob-dinov2-s-voc"), torch.randn(1, 3, 84, 84)
    gradients = []
    for regions in ([], [[-900, -900, 900, 900]]):
        item = sample((84, 84))
        item.ignored_instances = sample((84, 84), boxes=regions, labels=[1] * len(regions)).gt_instances
        torch.manual_seed(0)
        loss = sum(model(images, [item], mode="loss").values())
        gradients.append(torch.autograd.grad(loss, model.bbox_head.classifier.bias)[0])
    assert (gradients[0] > 0).all() and gradients[1][1] == 0
    torch.testing.assert_close(gradients[0][[0, 2]], gradients[1][[0, 2]])


@pytest.mark.parametrize(("objects", "expected"), [(2000, 0.6), (20, 0.45), (2, 0.33)])
def test_a_threshold_lies_between_hits_and_mistakes_as_far_as_the_evidence_goes(objects, expected):
    hits = np.arange(1, objects + 1)
    scores = np.repeat([0.8, 0.4], objects)
    precision, recall = (
        np.append(hits / hits, objects / (objects + 100 * hits)),
        np.append(hits / objects, hits / hits),
    )
    assert Curve(scores, None, None, precision, recall, objects).best_threshold(0.3) == pytest.approx(
        expected, abs=0.01
    )
