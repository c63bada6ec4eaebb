"""Kills, Ctrl-C and a full disk in `prob run`, `train` and `teach`; and a loss that is not finite."""

import os
import random
import re
import shutil
import signal
from typing import NamedTuple

import pytest
import torch
from faults import attempt
from support import SHRUNK, cfg_options, read, same_weights, sample, shrunk_demo, tiny_model

from prob_owod.datasets.images.scenes import write_scenes
from prob_owod.errors import InputError
from prob_owod.files import lock_folder
from prob_owod.workflows.run.stages import run_recipe

KILLS = int(os.environ.get("PROB_TEST_KILLS", 10))  # for each command
RESULTS = ("results.json", "memory.json", "report.json", "instances_exemplars.json")


class Job(NamedTuple):
    arguments: list  # but for the folder
    data: object
    unbroken: object
    operations: list

    def attempt(self, folder, *fault):
        return attempt([*self.arguments, folder], [folder, self.data], *fault)

    def finishes_as_if_unbroken(self, folder):
        last = self.attempt(folder)
        assert last.status == 0, last.errors
        assert same_weights(folder / "model.safetensors", self.unbroken / "model.safetensors")
        ours, theirs = (
            {path.relative_to(root): read(path) for name in RESULTS for path in root.rglob(name)}
            for root in (folder, self.unbroken)
        )
        assert ours == theirs and len(ours) >= 2
        assert not [*folder.rglob("*.partial"), *folder.glob("training")]
        shutil.rmtree(folder)

    def moments(self):
        """Within a checkpoint's write, the choice of exemplars and the gap after a stage; then at random."""

        def first(pattern, start=0):
            return next(
                i for i, line in enumerate(self.operations) if i >= start and re.search(pattern, line)
            )

        named = [
            first(r"rename .*\.pth"),
            first(r"read .*\.(png|bmp)", first(r"rename .*t1-base/model\.safetensors")),
            first(r"rename .*memory\.json"),
            first(r"rename .*metrics\.json") + 1,
        ]
        by_kind = {}  # or else nearly all would fall on images and features
        for index, line in enumerate(self.operations):
            by_kind.setdefault(
                re.sub(r"\b[0-9a-f_-]*[0-9][0-9a-f_-]*\b|/[0-9a-f]{2}\b", "", line), []
            ).append(index)
        seeded = random.Random(0)
        others = [seeded.choice(indices) for indices in by_kind.values()]
        return named + seeded.sample([index for index in others if index not in named], KILLS - len(named))


@pytest.fixture(scope="module", params=["run", "train", "teach"])
def job(request, tmp_path_factory):
    data, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("unbroken")
    write_scenes(data, {"train": 12, "test": 4}, seed=7)
    short = cfg_options(
        {"stages.base.epochs": 3, "default_hooks.checkpoint.interval": 1, "exemplars.per_class": 2}
    )
    trained = tmp_path_factory.mktemp("trained")
    commands = {
        "run": [
            "run",
            "demo",
            "--data-root",
            data,
            *cfg_options(SHRUNK | {"train_dataloader.num_workers": 0}),
            "--work-dir",
        ],
        "train": ["train", "--data", data, "--classes", "disc,star", *short, "--out"],
        "teach": ["teach", "--data", data, "--classes", "cross", "--model", trained, *short, "--out"],
    }
    if request.param == "teach":
        assert attempt([*commands["train"], trained], []).status == 0
    arguments = commands[request.param]
    whole = attempt([*arguments, out], [out, data])
    assert whole.status == 0, whole.errors
    return Job(arguments, data, out, whole.operations)


def test_the_dataset_is_only_read(job):
    assert {line.split()[0] for line in job.operations if f" {job.data}" in line} == {"read"}


@pytest.mark.parametrize("number", range(KILLS))
def test_after_a_kill_the_same_command_finishes(job, number, tmp_path):
    assert job.attempt(tmp_path / "out", "kill", job.moments()[number]).status == -signal.SIGKILL
    folder = tmp_path / "out"
    if number % 2 and folder.exists():  # every other time, the folder has moved too
        folder = folder.rename(tmp_path / "moved")
    job.finishes_as_if_unbroken(folder)


def test_ctrl_c_and_then_a_full_disk_lose_nothing(job, tmp_path):
    interrupted = job.attempt(tmp_path / "out", "interrupt", job.moments()[1])
    assert interrupted.status == 130 and "Traceback" not in interrupted.errors
    kept = {path: path.read_bytes() for path in tmp_path.rglob("*.pth")}
    full = job.attempt(tmp_path / "out", "full disk", 0)
    assert full.status == 1 and re.fullmatch(r"error: .*No space left.*\n", full.errors)
    assert kept and all(path.read_bytes() == content for path, content in kept.items())
    job.finishes_as_if_unbroken(tmp_path / "out")


def test_changed_pixels_or_first_weights_do_not_resume(scenes, finished_run, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    start = shutil.copy(finished_run / "t1-base/model.safetensors", tmp_path)
    recipe = shrunk_demo(data, load_from=start)
    run_recipe(recipe, tmp_path / "run", last_task=1)
    shutil.copy(finished_run / "t2-learn/model.safetensors", start)
    shutil.copy(data / "train/00001.png", data / "train/00002.png")
    with pytest.raises(InputError, match="other images, initial weights"):
        run_recipe(recipe, tmp_path / "run")


def test_a_second_command_in_a_busy_folder_is_refused(job, tmp_path):
    with lock_folder(tmp_path):
        second = job.attempt(tmp_path)
    assert second.status == 1 and "Another run is working" in second.errors
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


@pytest.mark.parametrize("gaussian", ["diagonal", "full"])
@pytest.mark.parametrize("broken", ["backbone.conv1.weight", "bbox_head.objectness.covariance"])
def test_a_loss_that_is_not_finite_names_the_images(gaussian, broken):
    model = tiny_model(**{"model.bbox_head.objectness.gaussian": gaussian}).eval()
    model.state_dict()[broken].fill_(torch.nan)
    samples = [sample((32, 32), boxes=[[1, 1, 9, 9]], labels=[0]) for _ in range(2)]
    for name, item in zip(("a.jpg", "b.jpg"), samples, strict=True):
        item.set_metainfo({"img_path": name})
    with pytest.raises(FloatingPointError, match=r"not finite on a\.jpg, b\.jpg"):
        model(torch.randn(2, 3, 32, 32), samples, mode="loss")


def test_a_run_that_diverges_stops_and_saves_nothing_broken(scenes, tmp_path):
    with pytest.raises(FloatingPointError, match=r"not finite on .*train/\d+\.png"):
        run_recipe(shrunk_demo(scenes, **{"stages.base.lr": 1e30}), tmp_path / "early")
    with pytest.raises(FloatingPointError, match="last step"):
        run_recipe(
            shrunk_demo(scenes, **{"stages.base.lr": 1e45, "train_dataloader.batch_size": 24}),
            tmp_path / "late",
        )
    assert not [*tmp_path.rglob("*.pth"), *tmp_path.rglob("*.safetensors")]
