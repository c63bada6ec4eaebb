"""`prob detect` and the model that ships with the package."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.apis import inference_detector
from mmengine.structures import InstanceData
from PIL import Image
from pycocotools.coco import COCO
from support import prob, read, refusal
from torchvision.ops import box_iou

from prob_owod import Detector
from prob_owod.classes import TaskClasses
from prob_owod.datasets.protocol.benchmarks import VOC_CLASSES
from prob_owod.engine.checkpoints import load_from_path
from prob_owod.engine.plain_config import config_from_python, inference_config
from prob_owod.errors import InputError
from prob_owod.inference.selection import confident_rows, has_contrast
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe
from prob_owod.zoo.index import DEFAULT_MODEL, model_path


def boxes_by_file(path):
    coco = COCO(path)
    return {
        image["file_name"]: [
            (coco.cats[item["category_id"]]["name"], item["bbox"]) for item in coco.imgToAnns[key]
        ]
        for key, image in coco.imgs.items()
    }


@pytest.mark.parametrize("name", [DEFAULT_MODEL, "prob-dinov2-s-voc-self-trained"])
def test_a_shipped_model_is_small_and_of_its_recipe(name):
    path = model_path(name)
    assert path.stat().st_size <= 12e6
    meta = load_from_path(path)["meta"]
    (stage,) = plan_stages(load_recipe(name), Path())
    assert config_from_python(meta["cfg"]) == inference_config(stage.config)
    assert meta["dataset_meta"]["classes"] == (*VOC_CLASSES, "unknown")


def first_photos(shared, data, count):
    """A dataset of so many COCO photos."""
    content = read(shared / "data/coco_open/annotations/instances_tune.json")
    content["images"] = content["images"][:count]
    ids = {image["id"] for image in content["images"]}
    content["annotations"] = [item for item in content["annotations"] if item["image_id"] in ids]
    (data / "tune").mkdir(parents=True)
    (data / "annotations").mkdir()
    (data / "annotations/instances_tune.json").write_text(json.dumps(content))
    for image in content["images"]:
        shutil.copy(shared / "data/coco_open/tune" / Path(image["file_name"]).name, data / "tune")
    return data


def test_the_shipped_model_finds_known_and_unknown_objects(shared, tmp_path):
    data = first_photos(shared, tmp_path / "coco", 20)
    (tmp_path / "model.json").write_text("an earlier report")
    prob("eval", "--data", data, "--model", DEFAULT_MODEL, "--json", tmp_path / "model.json")
    report = read(tmp_path / "model.json")
    assert report["known_mAP"] > 50 and report["unknown_recall"] > 35 and report["unknown_recall_at_10"] > 15


def test_raw_detections_score_as_their_model_does(quick_model, shared, tmp_path):
    data = first_photos(shared, tmp_path / "coco", 8)
    prob("eval", "--data", data, "--model", quick_model, "--json", tmp_path / "model.json")
    prob("detect", data / "tune", "--model", quick_model, "--out", tmp_path / "out", "--raw")
    scored = ["--detections", tmp_path / "out/detections.json", "--known", ",".join(VOC_CLASSES)]
    prob("eval", "--data", data, *scored, "--json", tmp_path / "raw.json")
    report = read(tmp_path / "model.json")
    for key in ("known_mAP", "unknown_recall", "unknown_AP"):
        assert 0 < read(tmp_path / "raw.json")[key] == pytest.approx(report[key], abs=1e-3)


def test_photos_as_people_save_them_and_a_broken_one(quick_model, shared, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "photos/out"
    (photos / "trip").mkdir(parents=True)
    source = sorted((shared / "data/voc2007_sample").rglob("*.jpg"))[0]
    photo = Image.open(source)
    photo.save(photos / "a b.png")
    photo.convert("RGBA").save(photos / "trip/a b.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    phone = photo.resize((photo.width * 5, photo.height * 5)).transpose(Image.Transpose.ROTATE_90)
    phone.save(photos / "café.JPG", exif=exif, quality=95)
    Image.new("I;16", (300, 200), 30000).save(photos / "blank.tif")
    (photos / "cut.jpg").write_bytes(source.read_bytes()[:9000])
    (photos / "._a b.png").write_text("resource fork")

    for _ in range(2):  # the second run must not take the first one's pictures for photos
        message = refusal("detect", photos, "--model", quick_model, "--out", out)
        assert "1 of 5" in message and "cut.jpg" in message
    found = boxes_by_file(out / "detections.json")
    assert sorted(found) == ["a b.png", "blank.tif", "café.JPG", "trip/a b.png"]
    assert found["blank.tif"] == [] and found["a b.png"] == found["trip/a b.png"] != []
    (name, box), (phone_name, phone_box) = found["a b.png"][0], found["café.JPG"][0]
    assert name == phone_name != "unknown"
    np.testing.assert_allclose(np.divide(phone_box, 5), box, atol=0.04 * max(photo.size))
    assert (np.asarray(Image.open(out / "pictures/a b.png")) != np.asarray(photo)).any()


def test_a_video_and_label_studios_tasks(shared, tmp_path):
    photo = cv2.imread(sorted((shared / "data/voc2007_sample").rglob("*.jpg"))[0])[:300, :320]
    clip, out = tmp_path / "a clip.avi", tmp_path / "out"
    video = cv2.VideoWriter(clip, cv2.VideoWriter_fourcc(*"MJPG"), 10, photo.shape[1::-1])
    for index in range(12):
        video.write(photo * (index != 5))
    video.release()
    (tmp_path / "broken.mp4").write_text("no video")
    result = prob("detect", clip, tmp_path / "broken.mp4", "--out", out, "--label-studio", ok=False)
    assert "broken.mp4 is damaged" in result.stderr
    frames, found = read(out / "detections.json")["images"], boxes_by_file(out / "detections.json")
    assert [(frame["frame"], frame["seconds"]) for frame in frames] == [(0, 0), (5, 0.5), (10, 1)]
    assert [bool(boxes) for boxes in found.values()] == [True, False, True]

    root = Path(result.stdout.rpartition("DOCUMENT_ROOT=")[2].strip())
    labels = [
        label.get("value") for label in ElementTree.parse(out / "label-studio-config.xml").iter("Label")
    ]
    for task, boxes in zip(read(out / "label-studio-tasks.json"), found.values(), strict=True):
        assert Image.open(
            root / unquote(task["data"]["image"].removeprefix("/data/local-files/?d="))
        ).size == (320, 300)
        for region, (name, box) in zip(task["predictions"][0]["result"], boxes, strict=True):
            percent = [region["value"][key] for key in ("x", "y", "width", "height")]
            np.testing.assert_allclose(np.multiply(percent, [3.2, 3.0] * 2), box, atol=1e-3)
            assert region["value"]["rectanglelabels"] == [name] and name in labels and region["score"] > 0


def test_the_detector_takes_every_kind_of_image_alone_or_in_batches(quick_model, shared, tmp_path):
    first, second = sorted((shared / "data/voc2007_sample").rglob("*.jpg"))[:2]
    photo, exif = Image.open(first), Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "side.webp", exif=exif, lossless=True)
    grey = np.asarray(photo.convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    photo.convert("CMYK").save(tmp_path / "print.jpg", quality=100)
    detector = Detector(quick_model, batch_size=3)
    detector.model.precision = "float32"
    in_colour = [
        str(first),
        np.asarray(photo),
        photo.convert("RGBA"),
        tmp_path / "side.webp",
        Image.open(tmp_path / "side.webp"),
        tmp_path / "print.jpg",
    ]
    in_grey = [grey, tmp_path / "deep.png", Image.open(tmp_path / "deep.png")]
    for images in (in_colour, in_grey):
        other, expected, *results = (result.pred_instances for result in detector(iter([second, *images])))
        assert len(expected) and not torch.allclose(other.bboxes[0], expected.bboxes[0], atol=5)
        for result in results:
            assert result.label_names[0] == expected.label_names[0]
            torch.testing.assert_close(result.bboxes[0], expected.bboxes[0], atol=2, rtol=0)
    raw, stock = (
        detector(photo, raw=True).pred_instances,
        inference_detector(detector.model, str(first)).pred_instances,
    )
    torch.testing.assert_close((raw.bboxes, raw.scores), (stock.bboxes, stock.scores))
    assert len(detector(np.zeros((50, 60, 3), np.uint8)).pred_instances) == 0
    for wrong in (np.zeros((3, 50, 60), np.uint8), np.zeros((50, 60, 3)), [None]):
        with pytest.raises(InputError, match="uint8 array"):
            detector(wrong)


def test_a_users_files_are_left_alone(tmp_path):
    (tmp_path / "pictures").mkdir()
    for path in (tmp_path / "a.png", tmp_path / "pictures/a.png"):
        Image.new("RGB", (9, 9)).save(path)
    assert "left as it is" in refusal("detect", tmp_path / "a.png", "--out", tmp_path)
    assert "left as it is" in refusal("detect", tmp_path / "pictures", "--out", tmp_path)
    (tmp_path / "pictures/a.png").unlink()
    (tmp_path / "index.html").write_text("mine")
    assert "index.html is not from" in refusal("detect", tmp_path / "a.png", "--out", tmp_path)
    (tmp_path / "detections.json").write_text("[]")
    assert "left as it is" in refusal("detect", tmp_path / "a.png", "--out", tmp_path)
    assert "not a photo" in refusal("detect", tmp_path / "detections.json", "--out", tmp_path / "out")
    assert "no photo or folder" in refusal("detect", tmp_path / "b.png", "--out", tmp_path / "out")


def instances(labels, boxes, scores):
    return InstanceData(labels=torch.tensor(labels), bboxes=torch.tensor(boxes), scores=torch.tensor(scores))


@given(st.integers(0, 60), st.integers(0, 1000))
def test_shown_boxes_are_confident_distinct_and_known_first(count, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 30, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 30, (count, 2))])
    found = instances(rng.integers(0, 3, count), boxes, rng.random(count))
    shown = found[confident_rows(found, TaskClasses((), ("a", "b")), np.array([0.3, 0.3, 0.6]))].numpy()
    unknown = shown.labels == 2
    assert (shown.scores >= np.where(unknown, 0.6, 0.3)).all()
    overlaps = box_iou(*[torch.from_numpy(shown.bboxes)] * 2).fill_diagonal_(0).numpy()
    assert (overlaps <= 0.7).all() and (overlaps[unknown] <= 0.3).all()
    best_known = found.scores[found.labels < 2].numpy().max(initial=0)
    assert best_known < 0.3 or best_known in shown.scores


def test_a_box_around_several_known_objects_is_no_unknown():
    boxes = np.array([[0, 0, 10, 10], [30, 0, 40, 10], [0, 0, 40, 12], [0, 0, 40, 90]], float)
    found = instances([0, 0, 1, 1], boxes, np.ones(4))
    assert confident_rows(found, TaskClasses((), ("a",)), np.full(2, 0.3)).tolist() == [0, 1, 3]


def test_a_flat_object_has_contrast_but_flat_ground_has_none():
    pixels = np.full((100, 100, 3), (200, 120, 40), np.uint8)
    pixels[20:40, 20:40] = 0
    boxes = np.array([[20, 20, 40, 40], [60, 60, 100, 100], [100, 0, 100, 0]], float)
    assert has_contrast(pixels, boxes).tolist() == [True, False, False]
    assert has_contrast(pixels, boxes[:0]).tolist() == []
