"""MMDetection's own scripts, made to run without mmcv's compiled ops, and on several ranks without a GPU."""

import runpy
import sys
from importlib.resources import files
from pathlib import Path

from mmengine import Config

from ..compat.devices import training_on
from ..devices import choose_device
from ..errors import InputError
from ..models.detector import OpenWorldDetector
from ..process import keep_freed_memory, lift_pillows_limit
from . import settings
from .ranks import join_ranks


def _mmdetections(script: str) -> str:
    return str(files("mmdet") / ".mim" / "tools" / script)


def run_analysis_tool(script: str) -> None:
    """Run a script of ``tools/analysis_tools``, such as ``get_flops.py``, on this process's arguments."""
    lift_pillows_limit()
    try:
        runpy.run_path(_mmdetections(f"analysis_tools/{script}"), run_name="__main__")
    except InputError as error:
        sys.exit(f"error: {error}")


def run_tool(script: str) -> None:
    """Run ``train.py`` or ``test.py`` on this process's arguments, after checking the config's keys."""
    keep_freed_memory()
    lift_pillows_limit()
    tool = runpy.run_path(_mmdetections(script))
    arguments, device = tool["parse_args"](), choose_device()
    try:
        config = _checked_config(Path(arguments.config), arguments.cfg_options or {}, script == "train.py")
        if device == "cpu":
            join_ranks(arguments.launcher, device)
        with training_on(device), settings.naming_mistakes(config):
            tool["main"]()
    except InputError as error:
        sys.exit(f"error: {error}")


def _checked_config(path: Path, options: dict, trains: bool) -> dict:
    """Another model's config is left to MMDetection."""
    config = Config.fromfile(path)
    model = settings.model_class(config.get("model", {}))
    if not (model and issubclass(model, OpenWorldDetector)):
        return {}
    settings.check_option_keys(options, config.to_dict(), settings.STAGE_KEYS)
    config.merge_from_dict(options)
    if trains:
        settings.refuse_recipe_keys(config)
    if path.suffix == ".py":
        settings.check_variables(path, config.to_dict(), settings.STAGE_KEYS)
    settings.check_unread_keys(config.to_dict())
    return config.to_dict()
