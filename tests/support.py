"""Builders that several test files share."""

import io
import json
import os
import re
import subprocess
import sys
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from fractions import Fraction
from pathlib import Path
from unittest import mock
from xml.sax.saxutils import escape

import av
import numpy as np
import pytest
import torch
from mmengine import Config, init_default_scope
from mmengine.structures import InstanceData
from PIL import Image
from safetensors.torch import load_file

import prob_owod  # noqa: F401

# isort: split
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample

from prob_owod import cli
from prob_owod.datasets.images.scenes import write_scenes
from prob_owod.evaluation.matching import Detections
from prob_owod.workflows.run.recipe import load_recipe

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared"
PARITY = REPOSITORY / "tests/parity"
PROB = str(Path(sys.executable).with_name("prob"))
STEADY = [index / 25 for index in range(100)]  # the times of a video's frames
SHRUNK = {
    "stages.base.epochs": 2,
    "stages.learn.epochs": 2,
    "stages.replay.epochs": 2,
    "exemplars.per_class": 4,
    "exemplars.budget_per_class": 2,
    "train_dataloader.batch_size": 8,
    "train_dataloader.num_workers": 1,
}
SMALL_DINOV2 = {"image_scale": 3 / 16, "model.backbone.out_indices": (0, 1, 2)}  # 6 patches a side, 3 blocks


def write_tiny_scenes(root):
    write_scenes(root, {"train": 24, "test": 9}, seed=7)
    return root


def shrunk_demo(data_root, **options):
    return load_recipe("demo", {**SHRUNK, "data_root": str(data_root), **options})


def shrunk_dinov2(data_root, **options):
    """The incremental DINOv2 recipe on the generated scenes."""
    settings = {
        **SHRUNK,
        "data_root": str(data_root),
        "tasks": [["disc", "triangle"], ["cross"]],
        **SMALL_DINOV2,
        "train_dataloader.dataset.split": "train",
        "train_dataloader.num_workers": 0,
        "test_dataloader.num_workers": 0,
    }
    return load_recipe("prob-dinov2-s-voc-10+10", {**settings, **options})


def cfg_options(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


def run(*command, ok=True):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (result.returncode == 0) == ok, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def prob(*arguments, ok=True):
    """A `prob` command in this process, which has the libraries loaded already."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["prob", *map(str, arguments)]),
        warnings.catch_warnings(),
        redirect_stdout(out),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    message = ended.value.code if isinstance(ended.value.code, str) else ""
    assert bool(ended.value.code) != ok, out.getvalue() + errors.getvalue() + message
    return subprocess.CompletedProcess(arguments, int(not ok), out.getvalue(), errors.getvalue() + message)


def on_two_ranks(script, *arguments, ok=True):
    """``script`` is one in tools/."""
    settings = ["GLOO_SOCKET_IFNAME=lo", f"PATH={Path(PROB).parent}:{os.environ['PATH']}"]
    return run("env", *settings, REPOSITORY / "tools" / script, *arguments, ok=ok)


def refusal(*arguments):
    """The message of a `prob` command that must fail briefly, without a traceback."""
    message = prob(*arguments, ok=False).stderr
    assert message.startswith("error: ") and len(message.splitlines()) <= 2, message
    return message


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def read(path):
    return json.loads(Path(path).read_text())


def contents(folder):
    """Every file below it that is not hidden, by its name there."""
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_photo(path, seed=0, size=(100, 80), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(256, size=(8, 10, 3), dtype=np.uint8)
    Image.fromarray(noise).resize(size).save(path, **options)
    return path


def write_video(path, times, sound_seconds=0, seed=0, title="", **options):
    """Each frame's upper half is as bright as twice its index, and its lower half is noise."""
    rng = np.random.default_rng(seed)
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = title
        video = container.add_stream("mpeg4", 25, width=64, height=48, bit_rate=10**6)
        video.codec_context.time_base = Fraction(1, 25)
        sound = sound_seconds and container.add_stream("pcm_s16le", 8000, layout="mono")
        for index, time in enumerate(times):
            pixels = np.full((48, 64, 3), 2 * index, np.uint8)
            pixels[32:] = rng.integers(256, size=(16, 64, 1))
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts = round(time * 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        for second in range(sound_seconds):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 8000 * second
            container.mux(sound.encode(silence))
    return path


def same_weights(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def tiny_model(classes=("a", "b"), seed=0, recipe="demo", **options):
    torch.manual_seed(seed)
    init_default_scope("mmdet")
    config = load_recipe(recipe, {"model.bbox_head.classes": list(classes), **options})
    model = MODELS.build(Config(config).model)
    model.init_weights()
    return model


def sample(size, padded=None, boxes=(), labels=()):
    objects = InstanceData(
        bboxes=torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        labels=torch.as_tensor(labels, dtype=torch.long),
    )
    sizes = {
        "img_shape": size,
        "ori_shape": size,
        "batch_input_shape": padded or size,
        "scale_factor": (1, 1),
    }
    return DetDataSample(metainfo=sizes, gt_instances=objects)


def detections(*by_image):
    """From each image's labels, boxes and scores."""
    return Detections.of(dict(zip(("labels", "bboxes", "scores"), found, strict=True)) for found in by_image)


def manual_example(page, name):
    """The code block of a page in docs/ that starts with the comment ``# name``."""
    text = (REPOSITORY / "docs" / page).read_text()
    return re.search(rf"```python\n(# {re.escape(name)}\n.*?)```", text, re.S)[1]


def voc_xml(objects, size=(100, 80)):
    """From (name, 1-based box) or (name, box, difficult)."""
    parts = [f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"]
    for name, box, *difficult in objects:
        corners = "".join(
            f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )
        flag = "".join(f"<difficult>{int(value)}</difficult>" for value in difficult)
        parts.append(f"<object><name>{escape(name)}</name>{flag}<bndbox>{corners}</bndbox></object>")
    return "".join([*parts, "</annotation>"])


def write_voc(root, xml_by_id, listed=None, images=True):
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for image_id, xml in xml_by_id.items():
        (root / "Annotations" / f"{image_id}.xml").write_text(xml, "utf-8")
        if images:
            Image.new("RGB", (100, 80)).save(root / "JPEGImages" / f"{image_id}.jpg")
    (root / "ImageSets/Main/test.txt").write_text("\n".join(listed or xml_by_id), "utf-8")
    return root
