"""MMDetection's own scripts, made to run without mmcv's compiled ops, and on several ranks without a GPU."""

import runpy
import sys
from importlib.resources import files
from pathlib import Path

from mmengine import Config

from ..devices import choose_device, training_on
from ..errors import InputError
from ..models.detector import PROBDETR
from ..process import keep_freed_memory, lift_pillows_limit
from . import settings
from .ranks import join_ranks


def run_tool(script: str) -> None:
    keep_freed_memory()
    lift_pillows_limit()
    tool = runpy.run_path(str(files("mmdet") / ".mim" / "tools" / script))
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
    if not (model and issubclass(model, PROBDETR)):
        return {}
    settings.check_option_keys(options, config.to_dict(), settings.STAGE_KEYS)
    config.merge_from_dict(options)
    if trains:
        settings.refuse_recipe_keys(config)
    if path.suffix == ".py":
        settings.check_variables(path, config.to_dict(), settings.STAGE_KEYS)
    settings.check_unread_keys(config.to_dict())
    return config.to_dict()
