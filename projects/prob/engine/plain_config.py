"""Configs as data. MMEngine runs a Python config, and imports whatever a dotted ``type`` names."""

import ast
import json
import re
from typing import Any

from mmengine.config import Config

from ..errors import InputError

CUSTOM_IMPORTS = {"imports": ["prob_owod.registry"], "allow_failed_imports": False}
_REGISTRY_NAME = re.compile(r"(mm[a-z0-9]+\.)?[A-Za-z]\w*")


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


def config_to_python(config: dict, tidy: bool = True) -> str:
    """The text of a config file. Strings stay text, though MMEngine fills in ``{{ }}`` anywhere in a file."""
    text = (
        Config(config).pretty_text if tidy else "".join(f"{key} = {item!r}\n" for key, item in config.items())
    )
    return text.replace("{{", r"\x7b\x7b")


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
    return _registered_only(
        {
            "default_scope": "mmdet",
            "custom_imports": CUSTOM_IMPORTS,
            "model": config["model"],
            "test_dataloader": {
                "dataset": {
                    key: dataset[key]
                    for key in ("type", "tasks", "task", "view", "pipeline")
                    if key in dataset
                }
            },
            "visualizer": {"type": "DetLocalVisualizer", "name": "visualizer"},
        }
    )


def _registered_only(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_registered_only, value))
    if not isinstance(value, dict):
        return value
    for key, item in value.items():
        names_class = key.endswith("type") or key == "_scope_"
        if not key.isidentifier() or (
            names_class and isinstance(item, str) and not _REGISTRY_NAME.fullmatch(item)
        ):
            raise InputError(f"a model's config may name registered classes only, not {key}={item!r}")
    return {key: _registered_only(item) for key, item in value.items() if key != "init_cfg"}
