"""ONNX Runtime against the detector as users call it."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from support import PROB, REPOSITORY, refusal, run, sample

from prob_owod import Detector, load_model
from prob_owod.zoo.convert import convert_checkpoint
from prob_owod.zoo.export import LOWEST_TORCH, export_onnx

pytestmark = pytest.mark.skipif(torch.__version__ < LOWEST_TORCH, reason="this PyTorch cannot export")
PHOTO = REPOSITORY / "docs/detect.jpg"


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(path, options)


def assert_same(outputs, expected, size):
    """Two scores that differ by rounding may swap places, or fall on either side of the last."""
    boxes, scores, labels, objectness = (column[outputs[1] >= 0] for column in outputs)
    np.testing.assert_allclose(scores, expected.scores, rtol=0, atol=1e-3)
    ours = np.column_stack([boxes, scores, labels, objectness])
    theirs = np.column_stack(
        [expected.bboxes.numpy() / [*size, *size], expected.scores, expected.labels, expected.objectness]
    )
    nearest = np.abs(ours[:, None] - theirs).max(2).min(1)
    assert len(scores) >= 10 and (nearest[scores > scores[-1] + 1e-6] < 1e-3).all()


def check_at_sizes(path, model, cases):
    model.precision, runtime = "float32", session(path)
    for batch, width, height in cases:
        photos = [
            Image.open(PHOTO).rotate(30 * turn, fillcolor="teal").resize((width, height))
            for turn in range(batch)
        ]
        outputs = runtime.run(None, {"images": np.stack(photos)})
        inputs = [torch.from_numpy(np.array(photo)).permute(2, 0, 1).flip(0) for photo in photos]
        with torch.no_grad():
            results = model.test_step(
                {"inputs": inputs, "data_samples": [sample((height, width)) for _ in photos]}
            )
        for *row, result in zip(*outputs, results, strict=True):
            assert_same(row, result.pred_instances, (width, height))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    assert not run(PROB, "export", "--out", path).stderr
    return path


def test_the_default_model(exported):
    check_at_sizes(exported, load_model(), [(1, 560, 560), (3, 294, 210)])
    assert b"site-packages" not in exported.read_bytes()
    assert "left as it is" in refusal("export", "--out", exported)


def test_the_manuals_program_gives_the_detectors_boxes(exported, tmp_path, monkeypatch):
    program = (
        (REPOSITORY / "docs/zoo.md")
        .read_text()
        .partition("## ONNX")[2]
        .split("```")[3]
        .removeprefix("python")
    )
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").symlink_to(exported)
    Image.open(PHOTO).save("photo.png")
    exec(program, names := {})
    detector = Detector()
    detector.model.precision = "float32"
    expected = detector("photo.png", raw=True).pred_instances
    assert_same(
        [names[key] for key in ("boxes", "scores", "labels", "objectness")], expected, Image.open(PHOTO).size
    )
    assert tuple(names["about"]["classes"]) == detector.classes
    assert names["about"]["thresholds"][-2:] == [0.35, 0.39]


def test_the_papers_model_with_the_full_gaussian(standin, tmp_path):
    torch.save(standin["checkpoint"](), tmp_path / "t2.pth")
    convert_checkpoint(tmp_path / "t2.pth", tmp_path / "model")
    model = load_model(tmp_path / "model")
    del model.encoder.layers[2:]  # equal layers only take longer to export
    for stage in model.backbone.res_layers:
        del getattr(model.backbone, stage)[2:]
    gaussian = model.bbox_head.objectness
    spread = torch.randn(256, 600, generator=torch.Generator().manual_seed(0))
    gaussian.gaussian, gaussian.covariance = "full", spread.cov()
    export_onnx(model, tmp_path / "model.onnx")
    check_at_sizes(tmp_path / "model.onnx", model, [(1, 400, 300), (3, 203, 277)])
    resize = json.loads(
        session(tmp_path / "model.onnx").get_modelmeta().custom_metadata_map["preprocessing"]
    )["resize"]
    assert resize == {
        "width": 1333,
        "height": 800,
        "keep_ratio": True,
        "interpolation": "bilinear",
        "backend": "cv2",
    }


def test_a_taught_model_that_works_in_tiles(tmp_path):
    model = load_model(REPOSITORY / "tests/stored/format-1/taught")
    model.backbone.window, model.backbone.out_indices = 8, [0, 1, 2]  # few blocks export sooner
    model.cfg.test_dataloader.dataset.pipeline[1].scale = (168, 84)
    assert export_onnx(model, tmp_path / "model.onnx")["preprocessing"]["sides"] == "fixed"
    check_at_sizes(tmp_path / "model.onnx", model, [(1, 168, 84), (3, 168, 84)])
