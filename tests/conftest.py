import gc
import os
import runpy
import sys

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # threads that wait for a core slow everything down severalfold

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import

import huggingface_hub.constants
import pytest
from hypothesis import settings
from loopback import FileServer
from miniature import write_miniature
from support import PARITY, REPOSITORY, SHARED, shrunk_demo, write_tiny_scenes

from prob_owod import load_model
from prob_owod.engine.checkpoints import save_model
from prob_owod.process import keep_freed_memory
from prob_owod.workflows.run.stages import run_recipe

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
keep_freed_memory()

LONG_FILES = [
    "demo",
    "faults",
    "own_data",
    "export",
    "every_recipe",
    "run",
    "ranks",
    "attention_operator",
    "detect_command",
    "simulated_cuda",
    "zoo",
    "pseudo_labels",
    "stock_workflow",
]


def pytest_collection_modifyitems(items):
    """Long files start first, so that the workers end together."""
    places = {f"test_{name}": place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_runtest_setup():
    """MMEngine collects for every dataset, and would go through the libraries' million objects."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its frozen objects as leaks


@pytest.fixture(scope="session", autouse=True)
def own_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)  # by default it would move too
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PROB_MIRROR", "file:///no-test-downloads-from-the-real-hosts")
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        assert not os.environ.get("CI"), f"CI must have the reference data at {SHARED}"
        pytest.skip(f"needs the sample data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_tiny_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    return write_miniature(tmp_path_factory.mktemp("miniature"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for every download's host, and gives the test an empty cache."""
    with FileServer(tmp_path / "served") as served:
        monkeypatch.setenv("PROB_MIRROR", served.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield served


@pytest.fixture
def tool(monkeypatch, capsys):
    """Runs a script of tools/, and returns what it printed."""

    def in_this_process(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        monkeypatch.setenv("LOCAL_RANK", "0")  # which the tool would leave set
        runpy.run_path(str(REPOSITORY / "tools" / script), run_name="__main__")
        return capsys.readouterr().out

    return in_this_process


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """The shipped model at half its input's side, for tests that are not about its accuracy."""
    model, path = load_model(), tmp_path_factory.mktemp("quick") / "model.safetensors"
    model.cfg.test_dataloader.dataset.pipeline[1].scale = (280, 280)
    save_model(path, model.state_dict(), model.cfg.to_dict())
    return path


@pytest.fixture(scope="session")
def standin():
    return runpy.run_path(str(PARITY / "standin.py"))


@pytest.fixture(scope="session")
def finished_run(scenes, tmp_path_factory):
    """A whole run of the shrunk demo. Tests must not write to it."""
    folder = tmp_path_factory.mktemp("run")
    run_recipe(shrunk_demo(scenes), folder)
    return folder
