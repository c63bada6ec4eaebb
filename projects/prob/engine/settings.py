"""Refuse a key that would have no effect, and name the nearest real one."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from inspect import signature
from pathlib import Path
from typing import Any

from mmdet.registry import MODELS
from mmengine.hooks import CheckpointHook
from mmengine.registry import root
from mmengine.runner import Runner

from ..errors import InputError, NoEffectError

# What only `prob run` reads, and what each becomes in a stage's config.
RECIPE_KEYS = {
    "tasks": "each dataset's `tasks` and `model.bbox_head.classes`",
    "data_root": "`train_dataloader.dataset.data_root` and `test_dataloader.dataset.data_root`",
    "stages": "`train_cfg.max_epochs`, `optim_wrapper.optimizer.lr`, `paramwise_cfg` and `param_scheduler`",
    "exemplars": "the arguments of ExemplarMemoryHook in `custom_hooks`",
    "pseudo_labels": "the arguments of PseudoLabelHook in `custom_hooks`",
    "validation": "`val_dataloader`, `val_cfg` and `default_hooks.checkpoint.save_best`",
    "feature_cache": "the `folder` of FeatureCacheHook in `custom_hooks`",
    "feature_cache_gb": "the `limit_gb` of FeatureCacheHook in `custom_hooks`",
    "total_batch_size": "the `size` of TotalBatchHook in `custom_hooks`",
    "id_lists": "each dataset's `id_lists`",
    "image_scale": "the sizes in the pipelines",
    "compare_with": "nothing",
}
STAGE_KEYS = (
    *(key for key in signature(Runner).parameters if key != "cfg"),
    *("compile", "activation_checkpointing", "efficient_conv_bn_eval", "sync_bn", "find_unused_parameters"),
    *("model_wrapper_cfg", "custom_imports", "runner_type", "tta_model", "tta_pipeline", "scoring_pipeline"),
)
# Where MMEngine and MMDetection take any key, and read only these.
_READ = {
    "env_cfg": ("cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"),
    "auto_scale_lr": ("enable", "base_batch_size"),
}
_PARAMWISE = "optim_wrapper.paramwise_cfg"
_PARAMWISE_KEYS = (
    *("custom_keys", "bias_lr_mult", "dcn_offset_lr_mult", "bypass_duplicate"),
    *(f"{kind}_decay_mult" for kind in ("bias", "norm", "dwconv", "flat")),
)
_DEFAULT_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
_ALIKE = 0.85


def dotted_keys(config: Any, prefix: str = "") -> Iterator[str]:
    """Every key at every depth, as ``--cfg-options`` writes it."""
    is_list = isinstance(config, list | tuple)
    for key, value in config.items() if isinstance(config, Mapping) else enumerate(config) if is_list else ():
        if not is_list:
            yield f"{prefix}{key}"
        yield from dotted_keys(value, f"{prefix}{key}.")


def _likeness(key: str, other: str) -> float:
    """By the last part, so that ``epochs`` is like ``stages.base.epochs``."""
    return SequenceMatcher(None, key.rpartition(".")[2], other.rpartition(".")[2]).ratio()


def nearest_key(key: str, real: Iterable[str]) -> str:
    """The one of ``real`` that is spelt most like ``key``."""

    def nearness(other: str) -> float:
        return 2 * _likeness(key, other) + SequenceMatcher(None, key, other).ratio()

    return max(real, key=nearness, default="")


def no_such_key(key: str, real: Iterable[str]) -> NoEffectError:
    """The error for a dotted ``key``, which names the nearest of the ``real`` ones."""
    where, _, name = key.rpartition(".")
    nearest = nearest_key(key, (other for other in real if not f"{other}.".startswith(f"{key}.")))
    hint = f" The nearest real key is `{nearest}`." if nearest else ""
    return NoEffectError(f"{f'`{where}`' if where else 'The config'} has no setting {name!r}.{hint}")


def check_keys(where: str, settings: Iterable[str], allowed: Iterable[str]) -> None:
    """Refuse any of the ``settings`` under the key ``where`` that is not ``allowed``."""
    allowed = list(allowed)
    if strays := [key for key in settings if key not in allowed]:
        raise no_such_key(f"{where}.{strays[0]}", (f"{where}.{key}" for key in allowed))


def _real_keys(config: Mapping[str, Any], allowed: Iterable[str]) -> list[str]:
    allowed = list(allowed)
    return [*allowed, *dotted_keys({key: config[key] for key in allowed if key in config})]


def check_option_keys(options: Iterable[str], config: Mapping[str, Any], allowed: Iterable[str]) -> None:
    """A config's own variables are no settings: by the time that an option changes one, it has been used."""
    for key in options:
        first, real = key.partition(".")[0], _real_keys(config, allowed)
        if first in allowed:
            continue
        if first not in RECIPE_KEYS:
            raise no_such_key(first, real)
        nearest = nearest_key(key, real)
        is_same_setting = nearest.endswith(key.rpartition(".")[2]) and first != key
        raise _recipes_key(first, f"`{nearest}`" if is_same_setting else RECIPE_KEYS[first])


def check_variables(path: Path, config: Mapping[str, Any], allowed: Iterable[str]) -> None:
    """In a file with a ``_base_``, refuse a variable that is never used, if it looks like a setting."""
    names = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)]
    stored, used = ({n.id for n in names if isinstance(n.ctx, kind)} for kind in (ast.Store, ast.Load))
    real = _real_keys(config, allowed)
    for name in sorted(stored - used - {*allowed} if "_base_" in stored else ()):
        if config.get(name) is not None and any(_likeness(name, key) >= _ALIKE for key in real):
            raise InputError(f"{path}: {no_such_key(name, real)}")


def _recipes_key(key: str, instead: str) -> InputError:
    return InputError(
        f"`{key}` is a key of recipes, which only `prob run` reads. In a config for one stage, "
        f"set {instead} in its place."
    )


def refuse_recipe_keys(config: Mapping[str, Any]) -> None:
    """For a config that is about to train. ``tasks`` and ``data_root`` are usual names of variables too."""
    for key in RECIPE_KEYS:
        if key not in ("tasks", "data_root", "compare_with") and config.get(key) is not None:
            raise InputError(f"{_recipes_key(key, RECIPE_KEYS[key])} If it is inherited, add `{key} = None`.")


def _at(config: Any, key: str) -> Any:
    for part in key.split("."):
        config = config.get(part) if isinstance(config, Mapping) else None
    return config or {}


def model_class(config: Mapping[str, Any]) -> Any:
    """The class that a module's config names, or ``None``."""
    named = config.get("type")
    found = MODELS.get(named) if named and isinstance(named, str) else named
    return found if isinstance(found, type) else None


def _keys_read(config: Mapping[str, Any]) -> dict[str, Iterable[str]]:
    """For each place where no constructor would refuse a key, those that are read there."""
    read: dict[str, Iterable[str]] = dict(_READ)
    if "constructor" not in _at(config, "optim_wrapper"):
        read[_PARAMWISE] = _PARAMWISE_KEYS
        for name in _at(config, f"{_PARAMWISE}.custom_keys"):
            read[f"{_PARAMWISE}.custom_keys.{name}"] = ("lr_mult", "decay_mult")
    hooks = _at(config, "default_hooks")
    read["default_hooks"] = (
        *_DEFAULT_HOOKS,
        *(name for name in hooks if not hooks[name] or "type" in hooks[name]),
    )
    if _at(hooks, "checkpoint").get("type") == "CheckpointHook":
        read["default_hooks.checkpoint"] = ("type", "priority", "meta", *signature(CheckpointHook).parameters)
    head = model_class(_at(config, "model.bbox_head"))
    if head and "criterion_type" in vars(head):  # a subclass of a user's may read more
        read["model.test_cfg"] = head.settings_type.names()
        read["model.train_cfg"] = ("assigner", "query_labeller")
        read["model.bbox_head.loss"] = head.criterion_type.settings()
        read |= dict.fromkeys(("model.bbox_head.train_cfg", "model.bbox_head.test_cfg"), ())
    return read


def check_unread_keys(config: Mapping[str, Any]) -> None:
    """Refuse a key in one of the places where no constructor would."""
    read = _keys_read(config)
    for where, allowed in read.items():
        for key in _at(config, where).keys() - allowed:
            near = (
                ("model.test_cfg", "model.train_cfg")
                if where.endswith(("test_cfg", "train_cfg"))
                else (where,)
            )
            raise no_such_key(f"{where}.{key}", (f"{place}.{real}" for place in near for real in read[place]))


def drop_unread_keys(config: Mapping[str, Any]) -> None:
    """Delete what ``check_unread_keys`` would refuse."""
    for where, allowed in _keys_read(config).items():
        for key in _at(config, where).keys() - allowed:
            del _at(config, where)[key]


@contextmanager
def naming_mistakes(config: Mapping[str, Any]) -> Iterator[None]:
    """A constructor's refusal of one of the config's keys or types becomes a message. Other errors pass."""
    try:
        yield
    except TypeError as error:
        found = re.search(r"(\w+)[\w.]*\(\) got an unexpected keyword argument '(\w+)'", str(error))
        keys = [key for key in dotted_keys(config) if found and key.rpartition(".")[2] == found[2]]
        if not (found and keys):
            raise
        where = keys[0].rpartition(".")[0]
        owners = (vars(module).get(found[1]) for module in list(sys.modules.values()) if module)
        taken = {name for owner in filter(callable, owners) for name in signature(owner).parameters}
        beside = (key for key in dotted_keys(config) if key.rpartition(".")[0] == where)
        raise no_such_key(keys[0], [*beside, *(f"{where}.{name}" for name in sorted(taken))]) from error
    except KeyError as error:
        if not (found := re.search(r"([\w.]+) is not in the \S+::(.+?) registry", str(error))):
            raise
        registries = [item for item in vars(root).values() if getattr(item, "name", None) == found[2]]
        names = (
            name for top in registries for one in (top, *top.children.values()) for name in one.module_dict
        )
        nearest = nearest_key(found[1], names)
        raise InputError(
            f"There is no {found[2]} of the type {found[1]!r}. The nearest is {nearest!r}; "
            "for one of your own, add its module to `custom_imports`."
        ) from error
