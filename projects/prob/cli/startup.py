"""What a command that runs a model does first."""

import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from ..errors import InputError
from ..process import keep_freed_memory, no_collection


def import_mmdetection(own_modules: Sequence[str] | None = None) -> None:
    """Fill the registries, also from the user's ``--import`` options."""
    keep_freed_memory()
    with no_collection(), redirect_stdout(sys.stderr):  # the onedl fork prints as it is imported
        from .. import registry  # noqa: F401

        gc.freeze()  # spares every later collection the libraries' million objects
    atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks
    for module in own_modules or ():
        _import_own(module)


def _import_own(module: str) -> None:
    """By name, so that a recipe's ``custom_imports`` and a data loader's workers find the same module."""
    path = Path(module).absolute()
    folder, name = (path.parent, path.stem) if module.endswith(".py") else (Path.cwd(), module)
    sys.path.append(str(folder))
    try:
        imported = import_module(name)
    except ImportError as error:
        raise InputError(f"--import {module} failed: {error}.") from error
    if module.endswith(".py") and Path(imported.__file__ or "").resolve() != path.resolve():
        raise InputError(f"--import {module} failed: Python finds another module named {name!r}.")
