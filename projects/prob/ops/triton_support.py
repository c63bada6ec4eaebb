"""Whether a GPU can run the Triton kernel."""

import logging
import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

_works: dict[torch.device, bool] = {}  # `torch.compile` reads a dict, where it would trace through a cache


def triton_works(device: torch.device) -> bool:
    """Says once why not."""
    if device not in _works:
        if obstacle := _missing_part(device) or _failure():
            logging.getLogger(__name__).warning(
                "Deformable attention on %s takes the slower reference path: %s.", device, obstacle
            )
        _works[device] = not obstacle
    return _works[device]


def _missing_part(device: torch.device) -> str | None:
    if not find_spec("triton"):
        return "Triton is not installed"
    if (gpu := torch.cuda.get_device_properties(device)).major < 7:
        return f"the kernel needs compute capability 7, and this GPU has {gpu.major}.{gpu.minor}"
    if not any(map(shutil.which, (os.getenv("CC", "gcc"), "clang"))):
        return "Triton needs a C compiler"
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return "Triton needs Python.h, which Debian has in python3-dev"
    return None


def _failure() -> str | None:
    """Triton builds a module for the driver on first use, for which it needs libcuda and a writable cache."""
    try:
        from triton.runtime import driver

        driver.active.get_current_target()
    except Exception as error:  # whatever the compiler or the driver raises
        return f"Triton cannot start ({error})"
    return None
