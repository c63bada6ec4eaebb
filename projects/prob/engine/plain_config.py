"""Configs as data. MMEngine runs a Python config, and imports whatever a dotted ``type`` names."""

import ast
import json
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, MODELS, TRANSFORMS

from ..errors import InputError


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
    return {
        "default_scope": "mmdet",
        "custom_imports": {"imports": ["prob_owod.registry"], "allow_failed_imports": False},
        **_checked({"model": config["model"], "test_dataloader": {"dataset": dataset}}, _registered_names()),
        "visualizer": {"type": "DetLocalVisualizer", "name": "visualizer"},
    }


def _registered_names() -> set[str]:
    """Modules, transforms and datasets only: one of MMDetection's task utilities calls ``eval``."""
    names = set()
    for root in (MODELS, TRANSFORMS, DATASETS):
        for registry in (root, *root.children.values()):
            names |= {*registry.module_dict, *(f"{registry.scope}.{name}" for name in registry.module_dict)}
    return names


def _checked(value: Any, names: set[str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_checked(item, names) for item in value)
    if not isinstance(value, dict):
        return value
    for key, item in value.items():
        if (
            not key.isidentifier()
            or key == "_scope_"
            or (key in ("type", "resize_type") and item not in names)
        ):
            raise InputError(
                f"A model's config may name registered classes only, not {key}={item!r}. "
                "If that is a class of your own, import its module first."
            )
    return {key: _checked(item, names) for key, item in value.items() if key != "init_cfg"}
