"""Read a recipe, which is one config for a whole protocol."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine import Config

from ...config_files import config_path
from ...engine.settings import RECIPE_KEYS, STAGE_KEYS, check_option_keys, check_variables
from ...errors import InputError
from .planning import plan_stages

_KEYS = (*RECIPE_KEYS, *STAGE_KEYS)


def load_recipe(recipe: str | Path, options: Mapping[str, Any] | None = None) -> dict:
    """Read a recipe file, or a shipped recipe by name, and apply ``options`` as ``--cfg-options`` does."""
    path = Path(recipe if Path(recipe).is_file() else config_path(str(recipe)))
    try:
        config = Config.fromfile(path).to_dict()
    except (SyntaxError, NameError, KeyError, TypeError, ImportError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if path.suffix == ".py":
        check_variables(path, config, _KEYS)
    config = with_options(config, options or {})
    if missing := [key for key in ("tasks", "stages", "data_root", "model") if config.get(key) is None]:
        raise InputError(
            f"{path} is not a recipe: it sets no {missing}. A stage's config goes to tools/train.py."
        )
    return config


def with_options(recipe: dict, options: Mapping[str, Any]) -> dict:
    """A copy of ``recipe`` with ``options`` applied, as ``--cfg-options`` does."""
    check_option_keys(options, recipe, _KEYS)
    config = Config(deepcopy(recipe))
    try:
        config.merge_from_dict(dict(options))
    except (KeyError, TypeError) as error:
        raise InputError(f"The options do not fit the recipe: {error}") from error
    return config.to_dict()


def stage_settings(recipe: Mapping[str, Any], stage: str, run: str) -> dict[str, Any]:
    """The variables that make a config one stage of the recipe that it inherits from.

    The config gives them to ``globals().update``.

    Args:
        recipe: The config's ``_base_``.
        stage: Such as ``t1-base``.
        run: The folder in which each stage has its own, and finds the model and memory of the one before.
    """
    stages = {item.name: item for item in plan_stages(Config(dict(recipe)).to_dict(), Path(run))}
    if stage not in stages:
        raise InputError(f"The recipe has no stage {stage!r}. It has {', '.join(stages)}.")
    whole = {
        key: {**value, "_delete_": True} if isinstance(value, dict) and key in recipe else value
        for key, value in stages[stage].config.items()
    }
    return dict.fromkeys(recipe.keys() & RECIPE_KEYS.keys()) | whole
