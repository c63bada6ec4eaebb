from pathlib import Path

import pytest
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from support import tiny_model

from prob_owod.datasets.protocol.benchmarks import VOC_CLASSES
from prob_owod.errors import InputError
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe

VOC = "prob-r50-voc-10+10"


def plan(name=VOC, **options):
    return plan_stages(load_recipe(name, options), Path("/run"))


def test_each_stage_starts_from_the_last():
    stages = plan()
    assert [stage.name for stage in stages] == ["t1-base", "t2-learn", "t2-replay"]
    assert stages[2].config["load_from"] == "/run/t2-learn/model.safetensors"
    assert stages[2].config["train_dataloader"]["dataset"]["memory"] == "/run/t2-learn/memory.json"
    assert ["dino" in repr(stage.config["model"]) for stage in stages] == [True, False, False]
    assert "person" not in repr(stages[0].config)


def test_each_parameter_gets_its_rate():
    model = tiny_model()
    names = {parameter: name for name, parameter in model.named_parameters()}
    for stage, lr in zip(plan(), (2e-4, 2e-5, 2e-4), strict=True):
        groups = build_optim_wrapper(model, Config(stage.config).optim_wrapper).optimizer.param_groups
        for group in groups:
            name = names[group["params"][0]]
            slow = "sampling_offsets" in name or "reference_points" in name
            assert group["lr"] == pytest.approx(
                2e-5 if name.startswith("backbone") else lr / 10 if slow else lr
            )
            assert group["weight_decay"] == 1e-4


def test_settings_can_differ_by_task():
    stages = plan(
        tasks=[["a"], ["b"], ["c"]], **{"stages.replay.epochs": [6, 7], "exemplars.budget": [5, 8, 9]}
    )
    assert [stage.config["train_cfg"]["max_epochs"] for stage in stages] == [61, 20, 6, 20, 7]
    assert [stage.memory_policy.budget for stage in stages if stage.memory_policy] == [5, 8, 9]


def test_replay_can_be_left_out():
    assert [stage.name for stage in plan(**{"stages.replay": None})] == ["t1-base", "t2-learn"]


def test_mmengines_own_keys_hold_for_every_stage():
    assert {stage.config["train_cfg"]["max_epochs"] for stage in plan(**{"train_cfg.max_epochs": 3})} == {3}


def test_image_scale_reaches_every_size():
    config = Config(plan(image_scale=0.25)[0].config)
    (resize,), (_, crop, _) = config.train_dataloader.dataset.pipeline[3].transforms
    assert (resize.scales[0], resize.scales[-1], crop.crop_size) == ((120, 333), (200, 333), (96, 150))
    assert config.test_dataloader.dataset.pipeline[1].scale == (333, 200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages.base.epoch": 1}, "no setting 'epoch'"),
        ({"stages.lern.epochs": 1}, "no setting 'lern'"),
        ({"stages.base.epochs": 0}, "above 0"),
        ({"stages.base.lr": "fast"}, "above 0"),
        ({"stages.learn.epochs": [1, 2]}, "2 values"),
        ({"exemplars.budget": 12}, "cannot keep 20 classes"),
        ({"exemplars.strategy": "best"}, "objectness"),
        ({"exemplars": None}, "no `exemplars`"),
        ({"image_scale": 0}, "image_scale"),
        ({"total_batch_size": 0}, "total_batch_size"),
        ({"id_lists.path": "x"}, "no setting 'path'"),
        ({"train_dataloader.dataset.split": ["a"]}, "1 values"),
        ({"imagescale": 0.5}, "no setting 'imagescale'"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)


def test_a_users_recipe_inherits_from_an_installed_one(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(f'_base_ = [__import__("prob_owod").config_path("{VOC}")]\ntasks = [["mug"], ["pen"]]\n')
    assert plan(path)[-1].config["model"]["bbox_head"]["classes"] == ["mug", "pen"]


@pytest.mark.parametrize("first", [10, 15, 19])
def test_dinov2_increments_start_from_scratch_and_keep_50_images_a_class(first):
    base, learn, replay = plan(f"prob-dinov2-s-voc-{first}+{20 - first}")
    assert (list(base.classes.known), list(replay.classes.known)) == (VOC_CLASSES[:first], VOC_CLASSES)
    assert base.config["load_from"] is None and "tvmonitor" not in repr(base.config)
    assert (base.memory_policy.budget, learn.memory_policy.budget) == (50 * first, 1000)
