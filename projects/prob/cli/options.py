"""Options that several commands share."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..classes import class_name
from ..errors import InputError

if TYPE_CHECKING:
    from ..datasets.protocol.id_lists import IdLists

_FLAG = "--cfg-options"
CfgOptions = Annotated[
    list[str] | None,
    typer.Option(
        _FLAG, metavar="KEY=VALUE...", help="Change settings of the recipe, as in MMDetection's tools."
    ),
]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda, cuda:N or mps. By default CUDA if there is one, and else the CPU."),
]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="MODULE",
        help="A module or .py file that registers classes of your own. May be repeated.",
    ),
]
IdListFolder = Annotated[
    Path | None,
    typer.Option(help="A folder with the id lists of M-OWODB or S-OWODB, in place of their download."),
]


def names_in(text: str | None) -> list[str]:
    """From ``a,b``."""
    return [class_name(name) for name in (text or "").split(",") if name.strip()]


def id_lists_for(split: str | None, folder: Path | None) -> "IdLists":
    """From ``--split`` and ``--id-lists``."""
    from ..datasets.protocol.id_lists import PUBLISHED_LISTS, IdLists

    if folder and split not in PUBLISHED_LISTS:
        raise InputError("--id-lists has an effect only with a benchmark's --split, such as M-OWODB/test.")
    return IdLists(folder)


def repeat_cfg_options(arguments: list[str]) -> list[str]:
    """MMDetection's flag takes many values, and Typer's take one, so give each value its own flag."""
    repeated: list[str] = []
    for argument in arguments:
        if repeated[-2:-1] == [_FLAG] and "=" in argument and not argument.startswith("-"):
            repeated.append(_FLAG)
        repeated.append(argument)
    return repeated


def parse_cfg_options(pairs: list[str] | None) -> dict[str, Any]:
    """From ``KEY=VALUE`` texts, as MMDetection's tools read them."""
    from mmengine.config import DictAction

    parser = ArgumentParser()
    parser.add_argument("pairs", nargs="*", action=DictAction)
    try:
        return parser.parse_args(pairs or []).pairs or {}
    except (ValueError, AssertionError) as error:
        raise InputError(f"{_FLAG} takes KEY=VALUE with balanced brackets, not {pairs}.") from error
