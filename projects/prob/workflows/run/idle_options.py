"""Options that are spelt right, and that would still change no stage of a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError, NoEffectError
from .planning import plan_stages
from .recipe import with_options

_DECIDED_BY = {
    "epochs": "`train_cfg.max_epochs`",
    "lr": "`optim_wrapper.optimizer.lr`",
    "backbone_lr": "`optim_wrapper.paramwise_cfg.custom_keys.backbone`",
    **dict.fromkeys(("lr_drop", "warmup_steps", "anneal"), "`param_scheduler`"),
    **dict.fromkeys(("classes", "tasks"), "the recipe's `tasks`"),
    "budget_per_class": "`exemplars.budget`",
    "total_batch_size": "`optim_wrapper.accumulative_counts`",
    "feature_cache_gb": "`feature_cache=False`",
    "data_root": "each dataset's own `data_root`",
    "work_dir": "the command's folder",
}


def refuse_idle_options(recipe: dict, options: Mapping[str, Any]) -> None:
    """``recipe`` has the ``options`` applied. One is idle if every stage is the same with another value."""
    planned = [stage.config for stage in plan_stages(recipe, Path())]
    for key, value in options.items():
        if key == "compare_with" or (other := _another(value)) is None:
            continue
        try:
            is_idle = planned == [
                stage.config for stage in plan_stages(with_options(recipe, {key: other}), Path())
            ]
        except InputError:
            continue
        if is_idle:
            raise NoEffectError(f"`{key}` would have no effect: {_why_idle(key, recipe)}.")


def has_no_effect(recipe: dict, key: str, value: Any) -> bool:
    """Whether this option would be refused for that."""
    try:
        refuse_idle_options(with_options(recipe, {key: value}), {key: value})
    except InputError as error:
        return isinstance(error, NoEffectError)
    return False


def _another(value: Any) -> Any:
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case str():
            return f"{value}1"
        case [first, *rest]:
            return [_another(first), *rest]
    return None


def _why_idle(key: str, recipe: dict) -> str:
    if len(recipe["tasks"]) == 1 and key.startswith(("stages.learn", "stages.replay")):
        return f"a single task has only a base stage. Set `stages.base.{key.rpartition('.')[2]}`"
    if winner := _DECIDED_BY.get(key.rpartition(".")[2]):
        return f"{winner} takes its place"
    return "the recipe's other keys decide it"
