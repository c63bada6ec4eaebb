"""Pseudo-labels from SAM's segments, and their file."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import prob, refusal, write_photo
from torchvision.ops import box_iou

from prob_owod.datasets.formats.coco_writing import write_coco
from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.errors import InputError
from prob_owod.pseudo_labels.cues import Cues
from prob_owod.pseudo_labels.label_file import photo_key, write_labels
from prob_owod.pseudo_labels.ranking import evidence, ranked_labels
from prob_owod.pseudo_labels.segmentation import mask_boxes
from prob_owod.pseudo_labels.sources import LabelFile, TrainingImage


def labels_of(source, path, size):
    return source(TrainingImage(path, size, np.zeros(0), torch.zeros(0, 4)))


@given(st.integers(0, 60), st.integers(0, 60), st.integers(6, 50), st.integers(6, 50))
def test_a_masks_box_leaves_out_a_distant_speck(left, top, width, height):
    logits = torch.full((1, 128, 128), -1.0)
    logits[0, top : top + height, left : left + width] = logits[0, 125, 125] = 1
    assert (128 * mask_boxes(logits)).tolist() == [[left, top, left + width, top + height]]


def test_the_ranking_prefers_what_resembles_the_labelled_objects():
    torch.manual_seed(0)
    # Of each photo's segments, one is labelled, one has the same cues and no label, and eight are clutter.
    boxes = torch.tensor([[place, 0, place + 1, 1] for place in range(10)]) / 10
    place, flat = torch.arange(10), torch.zeros(10)
    cues = torch.randn(20, 10, 3) / 3 + 2 * (place < 2)[:, None]
    photos = [Cues(boxes, some, some, flat, flat, flat, (place == 0) * 1.0, place * 0) for some in cues]
    labels = ranked_labels(photos, evidence(photos), most=5)
    assert all(found[0].equal(boxes[1]) and len(found) == 5 and found[:, 0].min() > 0 for found, _ in labels)
    confidences = torch.stack([item for _, item in labels])
    assert confidences.max() == 1 and confidences[:, 0].min() > confidences[:, 2:].max() > 0


def test_a_files_labels_go_by_a_photos_content(tmp_path):
    photo, namesake = (write_photo(tmp_path / f"{seed}/a.jpg", seed) for seed in (0, 1))
    boxes = torch.tensor([[0, 0, 0.5, 0.25], [0.5, 0.5, 1, 1]])
    write_labels(tmp_path / "labels.npz", {photo_key(photo): (boxes, torch.tensor([0.2, 0.8]))})
    source = LabelFile(str(tmp_path / "labels.npz"), unknown_per_image=1)
    found, confidences = labels_of(source, shutil.copy(photo, tmp_path / "b.jpg"), (100, 80))
    assert found.tolist() == [[50, 40, 100, 80]] and confidences.item() == pytest.approx(0.8)
    with pytest.raises(InputError, match="has no pseudo-labels for"):
        labels_of(source, namesake, (100, 80))
    with pytest.raises(InputError, match="is no file of pseudo-labels"):
        LabelFile(str(photo))


def test_the_command_labels_the_object_that_has_no_label(tmp_path):
    pytest.importorskip("transformers")
    disc, square = (20, 20, 100, 100), (140, 140, 220, 220)
    photo = Image.open(write_photo(tmp_path / "a.png", size=(240, 240))).point(lambda level: level // 8)
    ImageDraw.Draw(photo).ellipse(disc, "red")
    ImageDraw.Draw(photo).rectangle(square, "yellow")
    photo.save(tmp_path / "a.png")
    objects = (LabelledObject("disc", disc), LabelledObject("square", square))
    write_coco(tmp_path / "instances_train.json", [ImageRecord("a", tmp_path / "a.png", 240, 240, objects)])
    out = tmp_path / "unknown.npz"
    command = ["pseudo-label", "--data", tmp_path, "--split", "train", "--out", out, "--points", 2]
    prob(*command, "--classes", "disc")
    found, _ = labels_of(LabelFile(str(out)), tmp_path / "a.png", (240, 240))
    on_disc, on_square = box_iou(found, torch.tensor([disc, square])).amax(0)
    assert on_disc < 0.5 and on_square > 0.9
    assert "exists" in refusal(*command)
