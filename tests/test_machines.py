"""Machines unlike the one that the tests run on."""

import ast
import logging
import ntpath
import os
import re
import sys
import sysconfig
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from types import SimpleNamespace

import mmengine.device.utils
import numba.core.caching
import pytest
import torch
from support import REPOSITORY, prob, read, refusal, shrunk_demo, write_photo

from prob_owod import Detector, load_model
from prob_owod.devices import choose_device
from prob_owod.errors import InputError
from prob_owod.ops import triton_support
from prob_owod.ops.jit import compiled
from prob_owod.workflows.run.stages import run_recipe


def test_every_imported_package_is_a_requirement():
    def normal(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    imported = set()
    for path in (REPOSITORY / "projects").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared = {normal(line) for line in requires("prob-owod") if 'extra == "dev"' not in line}
    providers = packages_distributions()
    outside = imported - sys.stdlib_module_names - {"prob_owod"}
    assert {"cv2", "av"} < outside
    assert [name for name in outside if not declared & set(map(normal, providers.get(name, [name])))] == []


def test_an_apple_machine_trains_and_detects_on_one_device(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(mmengine.device.utils, "DEVICE", "mps")
    assert (choose_device(), choose_device("mps")) == ("cpu", "mps")
    run_recipe(shrunk_demo(scenes), tmp_path, last_task=1)  # this build of PyTorch would refuse MPS
    assert mmengine.device.utils.DEVICE == "mps"


@pytest.mark.parametrize("command", ["detect", "eval", "train", "teach", "run", "demo"])
def test_every_command_that_computes_takes_a_device(command, scenes, tmp_path):
    out = ["--out", tmp_path / "out"]
    arguments = {
        "detect": [scenes / "test", *out],
        "eval": ["--data", scenes, "--model", "prob-dinov2-s-voc"],
        "run": ["demo", "--work-dir", tmp_path / "out"],
        "demo": out,
    }.get(command, ["--data", scenes, *out])
    assert "no device 'cuda:99' here. PyTorch sees cpu" in refusal(command, *arguments, "--device", "cuda:99")
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="no device 'gpu'"):
        load_model(device="gpu")


@pytest.mark.parametrize(
    ("major", "has_header", "cause"),
    [(6, True, "compute capability 7"), (8, False, "Python.h"), (8, True, None)],
)
def test_a_gpu_that_cannot_run_triton_says_so_once(major, has_header, cause, tmp_path, monkeypatch, caplog):
    pytest.importorskip("triton")
    (tmp_path / ("Python.h" if has_header else "other.h")).touch()
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major, minor=1))
    monkeypatch.setattr(triton_support, "_failure", lambda: None)
    monkeypatch.setattr(triton_support, "_works", {})
    with caplog.at_level(logging.WARNING):
        assert [triton_support.triton_works(torch.device("cuda:0")) for _ in range(3)] == [not cause] * 3
    assert [cause in message for message in caplog.messages] == [True] * bool(cause)


def test_numba_works_with_no_place_for_its_cache(monkeypatch):
    def read_only(self):
        raise PermissionError

    locator = getattr(numba.core.caching, "_CacheLocator", None) or numba.core.caching.CacheLocator
    monkeypatch.setattr(locator, "ensure_cache_path", read_only)

    def double(number):
        return 2 * number

    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(double)
    assert compiled()(double)(21) == 42
    assert not [
        path
        for path in (REPOSITORY / "projects").rglob("*.py")
        if "cache=True" in path.read_text() and path.name != "jit.py"
    ]


def test_photos_on_another_drive_than_the_results(finished_run, tmp_path, monkeypatch):
    photo = write_photo(tmp_path / "a.jpg")
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("C:/photos", "D:/found"))
    prob("detect", photo, "--model", finished_run, "--out", tmp_path / "found")
    assert read(tmp_path / "found/detections.json")["images"][0]["path"] == str(photo)


def test_results_behind_a_link_lead_to_their_photos(finished_run, tmp_path):
    (tmp_path / "disk/deep").mkdir(parents=True)
    (tmp_path / "found").symlink_to(tmp_path / "disk/deep")
    prob(
        "detect",
        photo := write_photo(tmp_path / "a.jpg"),
        "--model",
        finished_run,
        "--out",
        tmp_path / "found",
    )
    assert Path(tmp_path, "found", read(tmp_path / "found/detections.json")["images"][0]["path"]).samefile(
        photo
    )


def test_a_model_in_training_is_left_as_it_is(finished_run, scenes):
    photo, model = scenes / "test/00001.png", load_model(finished_run).train()
    model.neck.eval()
    modes, state = (
        [module.training for module in model.modules()],
        {k: v.clone() for k, v in model.state_dict().items()},
    )
    found, expected = (
        Detector(item, "cpu")(photo, raw=True).pred_instances for item in (model, finished_run)
    )
    assert found.scores.equal(expected.scores)
    assert all(value.equal(state[key]) for key, value in model.state_dict().items())
    assert [module.training for module in model.modules()] == modes
