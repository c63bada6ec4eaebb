"""The CUDA code path, on a device that is simulated on the CPU. This is no test on a GPU."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
from support import cfg_options, read, run

from prob_owod import load_model
from prob_owod.datasets.images.scenes import write_scenes

BRIEF = {
    "train_cfg.max_epochs": 1,
    "tasks": "[[disc,triangle],[cross]]",
    "exemplars.per_class": 2,
    "exemplars.budget_per_class": 1,
    "train_dataloader.batch_size": 4,
    "train_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
}
DINOV2 = {
    "image_scale": 3 / 16,
    "train_dataloader.dataset.split": "train",
    "model.backbone.out_indices": "(0,1,2)",
}


@pytest.mark.skipif(
    not torch.__version__.startswith("2.16."), reason="the simulator is tried on PyTorch 2.16"
)
def test_every_workflow_runs(shared, tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / "data", {"train": 4, "test": 2}, seed=7)
    short = cfg_options({"stages.base.epochs": 1, "exemplars.per_class": 2})
    commands = {}
    for family, recipe, options in (("paper", "demo", {}), ("dinov2", "prob-dinov2-s-voc-10+10", DINOV2)):
        stage = [f"{family}/configs/t2-learn.py", "--work-dir", f"{family}-amp", "--amp"]
        commands |= {
            f"run {family}": [
                "prob",
                "run",
                recipe,
                "--data-root",
                "data",
                "--work-dir",
                family,
                *cfg_options(BRIEF | options),
            ],
            f"amp {family}": ["train.py", *stage],
            f"resume {family}": ["train.py", *stage, "--resume", *cfg_options({"train_cfg.max_epochs": 2})],
            f"eval {family}": ["prob", "eval", "--data", "data", "--model", family],
        }
    commands |= {
        "train": ["prob", "train", "--data", "data", "--classes", "disc", "--out", "trained", *short],
        "teach": [
            "prob",
            "teach",
            "--data",
            "data",
            "--classes",
            "cross",
            "--model",
            "trained",
            "--out",
            "taught",
            *short,
        ],
        "detect": ["prob", "detect", "data/test", "--model", "taught", "--out", "found", "--raw"],
        "detect on the CPU": [
            "prob",
            "detect",
            "data/test",
            "--model",
            "taught",
            "--out",
            "cpu",
            "--raw",
            "--device",
            "cpu",
        ],
        "run on the CPU": [
            *commands["run paper"],
            "--work-dir",
            "cpu-run",
            "--last-task",
            "1",
            "--device",
            "cpu",
        ],
    }
    script = Path(__file__).with_name("on_simulated_cuda.py")
    result = run(sys.executable, script, shared / "simulated_cuda.py", json.dumps(commands))

    on_device = {
        name: int(count) > 0 for name, count in re.findall(r"^(.+): (\d+) operators", result.stdout, re.M)
    }
    assert on_device == {name: "CPU" not in name for name in commands}
    assert result.stderr.count("takes the slower reference path") == 1
    assert result.stdout.count("resumed epoch: 1") == 2
    for family in ("paper", "dinov2"):
        assert (tmp_path / f"{family}-amp/epoch_2.pth").exists()
        assert all(
            weights.isfinite().all() for weights in load_model(tmp_path / f"{family}-amp").parameters()
        )
    best, on_cpu = (
        max(box["score"] for box in read(f"{out}/detections.json")["annotations"]) for out in ("found", "cpu")
    )
    assert best == pytest.approx(on_cpu, abs=0.05)
