"""Two Gloo ranks, through the scripts in tools/, and the total batch."""

import json
import os
import shutil

import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner
from support import PROB, REPOSITORY, SHRUNK, cfg_options, on_two_ranks, read, run, same_weights, shrunk_demo

from prob_owod.engine.ranks import launcher
from prob_owod.errors import InputError
from prob_owod.workflows.run.stages import run_recipe

WITNESS = """
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

@HOOKS.register_module()
class Witness(Hook):
    seen = []

    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        gaussian = runner.model.module.bbox_head.objectness
        boxes = sum(len(sample.gt_instances) for sample in data_batch["data_samples"])
        self.seen.append((boxes, outputs["loss"].item(), torch.cat([gaussian.mean, gaussian.covariance])))
        torch.save(self.seen, f"{runner.work_dir}/rank{runner.rank}.pt")
"""


def runner_of(config, **options):
    config = Config.fromfile(config)
    config.merge_from_dict(options)
    return Runner.from_cfg(config)


def assert_same_metrics(first, second):
    assert first.keys() == second.keys()
    for key, value in first.items():
        assert second[key] == pytest.approx(value, abs=1e-3)


def test_a_whole_run_on_two_ranks_has_one_ranks_metrics_and_memory(scenes, tmp_path):
    command = ["run", "demo", "--data-root", scenes, "--work-dir", tmp_path, *cfg_options(SHRUNK)]
    output = on_two_ranks("torchrun.sh", 2, "--no-python", PROB, *command).stdout
    assert output.count("Protocol clean") == output.count("t1-base: 2 epochs") == 1
    stages = read(tmp_path / "results.json")["stages"]
    assert stages["t2-replay"]["clean"]["images"] == 9  # the sampler pads the second rank's four

    for stage in ("t1-base", "t2-learn"):
        last = {"load_from": str(tmp_path / stage / "epoch_2.pth"), "resume": True}
        runner = runner_of(tmp_path / f"configs/{stage}.py", work_dir=str(tmp_path / "alone"), **last)
        runner.train()  # the checkpoint is the last one, so this only chooses exemplars
        memories = [read(tmp_path / name / "memory.json")["images"] for name in (stage, "alone")]
        assert [image["id"] for image in memories[0]] == [image["id"] for image in memories[1]]
        assert_same_metrics(runner.test(), stages[stage]["clean"])

    longer = {"load_from": last["load_from"], "resume": True, "train_cfg.max_epochs": 3}
    with pytest.raises(InputError, match="another number of ranks"):
        runner_of(tmp_path / "configs/t2-learn.py", work_dir=str(tmp_path / "alone"), **longer).train()


def test_ranks_share_a_gaussian_also_when_one_has_no_boxes(scenes, tmp_path, monkeypatch):
    data = shutil.copytree(scenes, tmp_path / "data")
    content = read(data / "annotations/instances_train.json")
    unlabelled = {image["id"] for image in content["images"][1::2]}
    content["annotations"] = [
        entry for entry in content["annotations"] if entry["image_id"] not in unlabelled
    ]
    (data / "annotations/instances_train.json").write_text(json.dumps(content))
    (tmp_path / "witness.py").write_text(WITNESS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    options = {"train_dataloader.dataset.view": "whole", "train_dataloader.sampler.shuffle": False}
    run_recipe(shrunk_demo(data, **options), tmp_path, configs_only=True)
    config, folder = tmp_path / "configs/t1-base.py", tmp_path / "t1-base"
    with config.open("a") as file:
        file.write("custom_imports['imports'].append('witness')\ncustom_hooks.append(dict(type='Witness'))\n")

    on_two_ranks("dist_train.sh", config, 2)
    steps = list(zip(*(torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)), strict=True))
    assert len(steps) == 4
    for (boxes, _, gaussian), (no_boxes, loss, same_gaussian) in steps:
        assert boxes > no_boxes == 0 < loss < float("inf")
        assert gaussian.equal(same_gaussian)

    on_two_ranks("dist_test.sh", config, folder / "model.safetensors", 2, "--work-dir", tmp_path / "test")
    (saved,) = tmp_path.glob("test/*/owod_clean.json")
    monkeypatch.syspath_prepend(tmp_path)
    assert_same_metrics(read(saved), runner_of(config, load_from=str(folder)).test())


def test_slurms_script_hands_its_arguments_on_as_they_are(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    settings = [f"PATH={tmp_path}:{os.environ['PATH']}", "GPUS=16", "SRUN_ARGS=--time=5 --mem=1G"]
    given = run(
        "env", *settings, REPOSITORY / "tools/slurm_train.sh", "p", "job", "a b.py", "$out", "--resume"
    )
    arguments = given.stdout.splitlines()
    assert {"--ntasks=16", "--ntasks-per-node=8", "--gres=gpu:8", "--time=5", "--mem=1G"} < set(arguments)
    assert arguments[-6:] == ["a b.py", "--work-dir", "$out", "--launcher", "slurm", "--resume"]


def test_a_slurm_jobs_own_shell_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert launcher() == "none"
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert launcher() == "slurm"


def with_total_batch(scenes, folder, total, batch):
    recipe = shrunk_demo(scenes, **{"total_batch_size": total, "train_dataloader.batch_size": batch})
    del recipe["optim_wrapper"]["accumulative_counts"]
    recipe["stages"]["base"]["warmup_steps"] = 0
    run_recipe({**recipe, "exemplars": None, "tasks": recipe["tasks"][:1]}, folder, configs_only=True)
    return folder / "configs/t1-base.py"


@pytest.mark.parametrize(
    ("total", "batch", "steps", "factor"),
    [(20, 5, 2, 1), (6, 2, 4, 1), (3, 12, 2, 2), (8, 3, 3, (9 / 8) ** 0.5)],
)
def test_steps_and_rates_follow_the_total_batch(scenes, tmp_path, total, batch, steps, factor):
    runner = runner_of(with_total_batch(scenes, tmp_path, total, batch), **{"train_cfg.max_epochs": 1})
    runner.train()
    assert len(runner.train_dataloader.dataset) == 24
    optimizer = runner.optim_wrapper.optimizer
    assert {state["step"].item() for state in optimizer.state.values()} == {steps}
    assert max(group["lr"] for group in optimizer.param_groups) == pytest.approx(2e-3 * factor)


def test_a_loop_by_iterations_accumulates_across_epochs(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # MMEngine waits two between epochs
    loop = {"_delete_": True, "by_epoch": False, "max_iters": 12}
    runner = runner_of(
        with_total_batch(scenes, tmp_path, 16, 8),
        train_cfg=loop,
        param_scheduler=None,
        log_processor={"by_epoch": False},
    )
    runner.train()
    assert {state["step"].item() for state in runner.optim_wrapper.optimizer.state.values()} == {6}


def test_no_accumulated_gradient_is_lost_in_resuming(scenes, tmp_path):
    config = with_total_batch(scenes, tmp_path, 20, 5)  # five batches an epoch, and four a step
    runner_of(config).train()
    resumed = {"load_from": str(tmp_path / "t1-base/epoch_1.pth"), "resume": True}
    runner_of(config, work_dir=str(tmp_path / "resumed"), **resumed).train()
    assert same_weights(*(tmp_path / name / "model.safetensors" for name in ("t1-base", "resumed")))
