"""A key that would have no effect is refused, with the nearest real one."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from mmengine import Config
from mmengine.runner import Runner
from support import REPOSITORY, SHRUNK, cfg_options, prob, read, refusal, shrunk_demo

from prob_owod import load_model
from prob_owod.engine.checkpoints import save_model
from prob_owod.engine.tools import run_tool
from prob_owod.errors import InputError
from prob_owod.models.deformable.head import PROBHead
from prob_owod.workflows.finetune.job import own_data_recipe
from prob_owod.workflows.run.idle_options import refuse_idle_options
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe
from prob_owod.workflows.run.stages import run_recipe

INHERITS = '_base_ = [__import__("prob_owod").config_path("prob-r50-voc-10+10")]\n'


@pytest.fixture
def train_tool(monkeypatch, tmp_path):
    def run(config, *options):
        monkeypatch.setattr(
            sys, "argv", ["train.py", str(config), "--work-dir", str(tmp_path / "work"), *options]
        )
        monkeypatch.setenv("LOCAL_RANK", "0")  # which the tool would leave set
        run_tool("train.py")

    return run


@pytest.mark.parametrize(
    ("option", "nearest"),
    [
        ("stages.base.epochs=3", "`train_cfg.max_epochs`"),
        ("exemplars.strategy=random", "`custom_hooks.2.strategy`"),
        ("data_root=elsewhere", "`train_dataloader.dataset.data_root`"),
        ("default_hooks.checkpoint.save_best=auto", "`validation`"),
        ("max_epochs=3", "`train_cfg.max_epochs`"),
        ("train_cfg.max_epoch=3", "`train_cfg.max_epochs`"),
        ("model.test_cfg.max_per_image=3", "`model.test_cfg.max_per_img`"),
    ],
)
def test_options_of_the_train_tool(finished_run, train_tool, option, nearest):
    with pytest.raises(SystemExit, match=f"^error: .*{nearest}"):
        train_tool(finished_run / "configs/t1-base.py", "--cfg-options", option)


def test_a_plain_config_that_inherits_stages_does_not_train(finished_run, train_tool, tmp_path):
    (tmp_path / "mine.py").write_text(INHERITS + "train_cfg = dict(max_epochs=12)")
    with pytest.raises(SystemExit, match=r"`stages` is a key of recipes.*param_scheduler.*`stages = None`"):
        train_tool(tmp_path / "mine.py")
    config = Config.fromfile(finished_run / "configs/t1-base.py")  # as under MMDetection's own tools
    config.update(work_dir=str(tmp_path), exemplars={"strategy": "random"})
    with pytest.raises(InputError, match="`exemplars` is a key of recipes"):
        Runner.from_cfg(config).train()


@pytest.mark.parametrize(
    ("line", "nearest"),
    [
        ("exemplar = dict(per_class=3)", "exemplars"),
        ("batch_size = 2", "dataloader.batch_size"),
        ("lr = 0.1", ".lr"),
    ],
)
def test_a_variable_that_looks_like_a_setting(tmp_path, line, nearest):
    (tmp_path / "mine.py").write_text(INHERITS + line)
    with pytest.raises(InputError, match=f"mine.py: .*{nearest}`"):
        load_recipe(tmp_path / "mine.py")


def test_a_variable_that_is_used_or_is_the_users_own_may_stay(tmp_path):
    (tmp_path / "mine.py").write_text(INHERITS + "lr = 0.1\nstages = dict(base=dict(lr=lr))\nfor_my_hook = 3")
    assert load_recipe(tmp_path / "mine.py")["stages"]["base"]["lr"] == 0.1
    with pytest.raises(InputError, match="no setting 'lr'"):
        load_recipe(tmp_path / "mine.py", {"lr": 0.2})


@pytest.mark.parametrize(
    ("option", "nearest"),
    [
        ("epochs=3", "stages.base.epochs"),
        ("model.test_cfg.nms_iou=0.3", "model.test_cfg."),  # the paper's head has no NMS
        ("model.train_cfg.max_per_img=3", "model.test_cfg.max_per_img"),
        ("model.bbox_head.loss.clsweight=1", "model.bbox_head.loss.cls_weight"),
        ("model.bbox_head.objectness.shrinkag=1", "model.bbox_head.objectness.shrinkage"),
        ("model.backbone.type=ResNett", "'ResNet'"),
        ("optim_wrapper.optimizer.weight_decy=0", "optim_wrapper.optimizer.weight_decay"),
        ("optim_wrapper.paramwise_cfg.custom_key.neck.lr_mult=2", "paramwise_cfg.custom_keys"),
        ("optim_wrapper.paramwise_cfg.custom_keys.nek.lr_mult=2", "'neck'"),
        ("optim_wrapper.paramwise_cfg.custom_keys.neck.lr=2", "neck.lr_mult"),
        ("default_hooks.checkpoint.intervall=2", "default_hooks.checkpoint.interval"),
        ("default_hooks.chekpoint.interval=2", "default_hooks.checkpoint"),
        ("test_dataloader.batchsize=2", "test_dataloader.batch_size"),
        ("test_cfg.fp_16=True", "test_cfg.fp16"),
        ("env_cfg.cudnn_bench=True", "env_cfg.cudnn_benchmark"),
    ],
)
def test_a_misspelt_option_stops_a_run_before_it_trains(scenes, tmp_path, option, nearest):
    message = refusal(
        "run", "demo", "--data-root", scenes, "--work-dir", tmp_path, *cfg_options(SHRUNK), option
    )
    assert nearest in message.partition("nearest")[2] and not list(tmp_path.rglob("*.pth"))


@pytest.mark.parametrize(
    ("recipe", "options", "cause"),
    [
        ("prob-dinov2-s-voc", {"stages.learn.epochs": 3}, "`stages.base.epochs`"),
        ("demo", {"stages.base.epochs": 3, "train_cfg.max_epochs": 2}, "`train_cfg.max_epochs` takes"),
        ("demo", {"model.bbox_head.classes": ["a"]}, "`tasks`"),
        ("demo", {"total_batch_size": 4}, "accumulative_counts"),
        ("prob-r50-m-owodb", {"exemplars.budget_per_class": 9}, "`exemplars.budget`"),
    ],
)
def test_an_option_that_another_key_overrides(recipe, options, cause):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` would have no effect.*{cause}"):
        refuse_idle_options(load_recipe(recipe, options), options)


def test_an_option_may_repeat_the_default(scenes, tmp_path):
    options = {"image_scale": 1, "stages.base.anneal": False, "stages.base.epochs": 14, "stages.replay": None}
    assert (
        "t2-learn"
        in prob(
            "run",
            "demo",
            "--data-root",
            scenes,
            "--work-dir",
            tmp_path,
            "--configs-only",
            *cfg_options(options),
        ).stdout
    )


@pytest.mark.parametrize("command", ["train", "teach"])
def test_train_and_teach_check_their_options_too(command, scenes, tmp_path):
    expected = {
        "epochs=3": "`stages.base.epochs`",
        "stage.base.epochs=3": "`stages`",
        "stages.learn.epochs=3": "`stages.base.epochs`",
        "model.test_cfg.known_treshold=0.5": "`model.test_cfg.known_threshold`",
        "tasks=[[disc]]": "--classes",
    }
    for option, nearest in expected.items():
        assert nearest in refusal(
            command, "--data", scenes, "--out", tmp_path / "out", "--cfg-options", option
        )
    assert not (tmp_path / "out").exists()


def test_flags_that_would_do_nothing(scenes):
    assert "only with a benchmark's" in refusal("check", scenes, "--id-lists", scenes)
    assert "only with --model" in refusal(
        "eval", "--data", scenes, "--detections", "a", "--known", "a", "--device", "cpu"
    )


@pytest.mark.parametrize("in_the_stage", [False, True])
def test_annealing_ends_with_the_last_epoch(scenes, tmp_path, in_the_stage):
    longer, annealed = {"train_cfg.max_epochs": 12}, {"stages.base.anneal": True, "stages.base.lr_drop": None}
    config = Config(
        plan_stages(shrunk_demo(scenes, **annealed, **{} if in_the_stage else longer), tmp_path)[0].config
    )
    config.merge_from_dict(longer)
    runner = Runner.from_cfg(config)
    steps = runner.max_iters
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    assert (
        runner.build_param_scheduler(config.param_scheduler)[-1].end
        == steps
        == 12 * len(runner.train_dataloader)
    )


def test_the_backbone_keeps_its_own_rate_under_another_main_one():
    stage = plan_stages(load_recipe("prob-r50-voc-10+10", {"optim_wrapper.optimizer.lr": 1e-3}), Path())[0]
    assert stage.config["optim_wrapper"]["paramwise_cfg"]["custom_keys"]["backbone"][
        "lr_mult"
    ] * 1e-3 == pytest.approx(2e-5)


@pytest.mark.parametrize(
    "error", [TypeError("f() got an unexpected keyword argument 'inner'"), KeyError("inner")]
)
def test_a_bug_in_a_module_keeps_its_traceback(scenes, tmp_path, monkeypatch, error):
    def broken(self, **config):
        raise error

    monkeypatch.setattr(PROBHead, "__init__", broken)
    with pytest.raises(type(error), match="inner"):
        run_recipe(shrunk_demo(scenes), tmp_path)


def test_a_stored_run_goes_on_without_the_settings_that_had_no_effect(scenes, finished_run, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    stored = read(folder / "run.json")
    stored["settings"] |= {"model.test_cfg.max_per_image": 3, "exemplar.per_class": 1, "total_batch_size": 7}
    (folder / "run.json").write_text(json.dumps(stored))
    assert run_recipe(shrunk_demo(scenes), folder) == read(finished_run / "results.json")
    with pytest.raises(
        InputError, match=r"other model\.test_cfg\.max_per_img, optim_wrapper\.accumulative_counts\."
    ):
        run_recipe(
            shrunk_demo(scenes, **{"model.test_cfg.max_per_img": 3, "optim_wrapper.accumulative_counts": 2}),
            folder,
        )


def test_a_stored_model_with_an_unread_key_opens_and_can_be_taught(tmp_path):
    stored = load_model(REPOSITORY / "tests/stored/format-1/frozen-vit")
    config = stored.cfg.to_dict()
    config["model"]["test_cfg"]["treshold"] = config["model"]["bbox_head"]["loss"]["unmatched_as_unknown"] = 1
    save_model(tmp_path / "model.safetensors", stored.state_dict(), config)
    model = load_model(tmp_path).trainable_config()
    assert own_data_recipe(model, ["a"], 448, {}, {})["model"] == stored.cfg.to_dict()["model"]
