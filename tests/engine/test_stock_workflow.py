"""Shipped stage configs in MMDetection's tools, and the project copied into an MMDetection checkout."""

import shutil
import sys
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from mmengine import Config
from mmengine.runner import Runner
from support import REPOSITORY, manual_example, read, run

from prob_owod import config_path, load_model
from prob_owod.engine.settings import RECIPE_KEYS
from prob_owod.errors import InputError
from prob_owod.workflows.run.planning import plan_stages
from prob_owod.workflows.run.recipe import load_recipe

MMDETECTION = Path(str(files("mmdet"))) / ".mim"
MAIN_RECIPES = ["prob-r50-m-owodb", "prob-r50-s-owodb", *(f"prob-r50-voc-{n}+{20 - n}" for n in (10, 15, 19))]
NOT_INSTALLED = """
import sys
class NotInstalled:
    def find_spec(self, name, path, target=None):
        if name == "prob_owod":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NotInstalled())
"""


@pytest.mark.parametrize("recipe", MAIN_RECIPES)
def test_each_stage_has_a_short_config_with_the_recipes_settings(recipe):
    for stage in plan_stages(load_recipe(recipe), Path("work_dirs", recipe)):
        path = Path(config_path(f"{recipe}-{stage.name}"))
        config = Config.fromfile(path).to_dict()
        assert {key: value for key, value in config.items() if key not in RECIPE_KEYS} == stage.config
        assert not any(config.get(key) for key in RECIPE_KEYS) and len(path.read_text().splitlines()) < 6


def small_config(folder, stage, base):
    """A user's child of a shipped stage config, which trains in a moment."""
    path = folder / f"{stage}.py"
    path.write_text(f"""
_base_ = {base}
_steps = _base_.test_dataloader.dataset.pipeline
_steps[1].scale = (80, 64)
model = dict(
    backbone=dict(init_cfg=None, stem_channels=2, base_channels=2),
    neck=dict(in_channels=[16, 32, 64]),
    encoder=dict(num_layers=1),
    decoder=dict(num_layers=1),
)
train_cfg = dict(max_epochs=2)
train_dataloader = dict(batch_size=1, num_workers=0, dataset=dict(pipeline=_steps))
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(pipeline=_steps))
default_hooks = dict(logger=dict(interval=1))
visualizer = dict(name="{stage}")  # in one process, MMEngine would reuse the first one and its folder
""")
    return path


def test_the_stages_train_in_order_and_suit_the_analysis_tools(miniature, tmp_path, monkeypatch, tool):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(miniature)
    for stage in ("t1-base", "t2-learn", "t2-replay"):
        config = small_config(tmp_path, stage, repr(config_path(f"prob-r50-voc-10+10-{stage}")))
        output = tool("train.py", config, "--auto-scale-lr")
    folder = tmp_path / "work_dirs/prob-r50-voc-10+10/t2-replay"
    assert len(load_model(folder).classes.known) == 20
    assert "Scaling the original LR by 0.05" in output

    tool("test.py", config, folder / "model.safetensors", "--out", "found.pkl")
    (saved,) = folder.glob("*/owod_clean.json")
    assert f"'owod/A_OSE': {read(saved)['A_OSE']}" in tool(
        "analysis_tools/eval_metric.py", config, "found.pkl"
    )
    tool("analysis_tools/browse_dataset.py", config, "--output-dir", "browsed", "--not-show")
    assert len(list(tmp_path.glob("browsed/*.jpg"))) == 3
    assert "Flops: 0." in tool("analysis_tools/get_flops.py", config, "--num-images", 1)
    scalars = min(folder.glob("*/vis_data/scalars.json"))
    assert "average iter time" in tool("analysis_tools/analyze_logs.py", "cal_train_time", scalars)
    tool("analysis_tools/analyze_logs.py", "plot_curve", scalars, "--keys", "loss_obj", "--out", "loss.png")
    assert (tmp_path / "loss.png").exists()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, miniature):
    """MMDetection's own tools, with the project and its configs copied in."""
    root = tmp_path_factory.mktemp("mmdetection")
    shutil.copytree(REPOSITORY / "projects/prob", root / "projects/prob")
    shutil.copytree(REPOSITORY / "configs", root / "configs/prob")
    shutil.copytree(MMDETECTION / "tools", root / "tools")
    (root / "data").symlink_to(miniature)
    (root / "uninstall").mkdir()
    (root / "uninstall/sitecustomize.py").write_text(NOT_INSTALLED)
    return root


def test_copied_and_not_installed_the_stock_tool_trains(checkout):
    config = small_config(checkout, "t1-base", '"configs/prob/voc/stages/prob-r50-voc-10+10-t1-base.py"')
    run("env", "-C", checkout, "PYTHONPATH=.:uninstall", sys.executable, "tools/train.py", config)
    assert len(load_model(checkout / "work_dirs/prob-r50-voc-10+10/t1-base").classes.known) == 10


@pytest.mark.parametrize("first", ["projects.prob", "prob_owod"])
def test_copied_and_installed_too_both_names_give_one_package(checkout, first):
    code = (
        f"import {first}, projects.prob, prob_owod\n"
        "from projects.prob.models.deformable.detector import PROBDETR\n"
        "from mmdet.registry import MODELS\n"
        "assert MODELS.get('PROBDETR') is PROBDETR and projects.prob is prob_owod\n"
        "print(prob_owod.config_path('demo'))"
    )
    output = run("env", "-C", checkout, sys.executable, "-c", code).stdout
    assert output.startswith(str(checkout)) == (first == "projects.prob")


def test_the_model_index_leads_to_files_that_exist():
    assert (REPOSITORY / "model-index.yml").read_text() == (
        REPOSITORY / "projects/prob/model-index.yml"
    ).read_text()
    (metafile,) = yaml.safe_load((REPOSITORY / "model-index.yml").read_text())["Import"]
    models = yaml.safe_load((REPOSITORY / metafile).read_text())["Models"]
    assert len(models) == 10 and all((REPOSITORY / model["Config"]).is_file() for model in models)


def test_a_stock_detector_is_refused_by_the_memory_hook_before_it_trains(finished_run, tmp_path):
    config = Config.fromfile(finished_run / "configs/t1-base.py")
    dino = Config.fromfile(MMDETECTION / "configs/dino/dino-4scale_r50_8xb2-12e_coco.py").model
    dino.backbone.update(depth=18, init_cfg=None)
    dino.neck.in_channels, dino.bbox_head.num_classes = [128, 256, 512], 5
    dino.encoder.num_layers = dino.decoder.num_layers = 1
    hooks = [hook for hook in config.custom_hooks if hook.type != "FeatureCacheHook"]
    config.model, config.work_dir, config.custom_hooks = dino, str(tmp_path), hooks
    runner = Runner.from_cfg(config)
    with pytest.raises(InputError, match="`score_objects`, which DINO lacks"):
        runner.train()
    assert runner.iter == 0


def test_the_manuals_stage_config_changes_a_key_of_its_recipe(tmp_path):
    (tmp_path / "validated.py").write_text(manual_example("configs.md", "validated.py"))
    config = Config.fromfile(tmp_path / "validated.py")
    assert config.train_dataloader.dataset.hold_out == config.val_dataloader.dataset.hold_out == 0.05
    assert (config.val_cfg.type, config.get("validation")) == ("ValLoop", None)
