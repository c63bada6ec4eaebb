"""Configs as data. MMEngine runs a Python config, and imports whatever a dotted ``type`` names."""

import ast
import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from mmengine.config import Config
from mmengine.config.utils import MODULE2PACKAGE
from mmengine.registry import DATASETS, MODELS, TASK_UTILS, TRANSFORMS

from ..errors import InputError

_TYPE_KEYS = ("type", "resize_type")
_EVALUATES = {"CameraMotionCompensation"}  # its constructor gives an argument to `eval`


def config_to_json(config: dict) -> str:
    """JSON that keeps tuples, since mmcv's transforms refuse lists in their place."""

    def encode(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = [encode(item) for item in value]
            return {"__tuple__": items} if isinstance(value, tuple) else items
        return value

    return json.dumps(encode(config), sort_keys=True)


def config_from_json(text: str) -> dict:
    """The inverse of ``config_to_json``."""
    return json.loads(
        text, object_hook=lambda item: tuple(item["__tuple__"]) if "__tuple__" in item else item
    )


def config_to_python(config: dict) -> str:
    """The text of a config file. Strings stay text, though MMEngine fills in ``{{ }}`` anywhere in a file."""
    return Config(config, format_python_code=False).pretty_text.replace("{{", r"\x7b\x7b") + "\n"


def config_from_python(text: str) -> dict:
    """Read a config that MMEngine dumped, without running it. Raises ``ValueError`` on anything but data."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
                return dict(*map(value, args), **{str(word.arg): value(word.value) for word in keywords})
            case ast.Dict(keys=keys, values=values):
                return {
                    ast.literal_eval(key): value(item) for key, item in zip(keys, values, strict=True) if key
                }
            case ast.List(elts=items):
                return list(map(value, items))
            case ast.Tuple(elts=items):
                return tuple(map(value, items))
        return ast.literal_eval(node)

    config = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=node):
                config[name] = value(node)
            case _:
                raise ValueError(f"line {statement.lineno} of its config is code")
    return config


def inference_config(config: dict) -> dict:
    """The part of a config that inference needs: no paths, and nothing that imports or fetches code."""
    dataset = config["test_dataloader"]["dataset"]
    dataset = {key: dataset[key] for key in ("type", "tasks", "task", "view", "pipeline") if key in dataset}
    kept, registered = (
        _without_init({"model": config["model"], "test_dataloader": {"dataset": dataset}}),
        _safe_types(),
    )
    for key, value in _entries(kept):
        if not key.isidentifier() or key == "_scope_" or (key in _TYPE_KEYS and value not in registered):
            raise InputError(
                f"A model's config may name registered classes only, not {key}={value!r}. If that is a class "
                "of your own, import its module first: with the `prob` command, add --import MODULE."
            )
    return {
        "default_scope": "mmdet",
        "custom_imports": {"imports": ["prob_owod.registry"], "allow_failed_imports": False},
        **kept,
        "visualizer": {"type": "DetLocalVisualizer", "name": "visualizer"},
    }


def foreign_config(config: dict) -> dict:
    """Another model's whole config, less its imports and the places to which its visualizer would write.

    Raises ``ValueError`` if building it would import a module or run code.
    """
    kept, registered = {key: value for key, value in config.items() if key != "custom_imports"}, _safe_types()
    for key in ("vis_backends", "save_dir"):
        (kept.get("visualizer") or {}).pop(key, None)
    for key, value in _entries(kept):
        is_type = key in _TYPE_KEYS and isinstance(value, str) and value not in registered
        imports = is_type and (value.rpartition(".")[2] in _EVALUATES or find_spec(value.partition(".")[0]))
        if (
            imports
            or key == "_base_"
            or (key in ("_scope_", "default_scope") and value not in (None, *MODULE2PACKAGE))
        ):
            raise ValueError(f"{key}={value!r}")
    if config_from_python(config_to_python(kept)) != kept:  # MMEngine writes a key's quotes unescaped
        raise ValueError("a key is code")
    return kept


def _safe_types() -> set[str]:
    """The names of the modules, transforms, datasets and assigners, with and without their scope."""
    names = set()
    for root in (MODELS, TRANSFORMS, DATASETS, TASK_UTILS):
        for registry in (root, *root.children.values()):
            safe = registry.module_dict.keys() - _EVALUATES
            names |= {*safe, *(f"{registry.scope}.{name}" for name in safe)}
    return names


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    """Every key and its value, at every depth."""
    if isinstance(value, dict):
        yield from value.items()
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    ):
        yield from _entries(item)


def _without_init(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_without_init, value))
    if isinstance(value, dict):
        return {key: _without_init(item) for key, item in value.items() if key != "init_cfg"}
    return value
