"""The type in which the backbone, the neck and the transformer compute."""

from contextlib import AbstractContextManager, nullcontext

import torch

from ..devices import cpu_has_bfloat16
from ..errors import InputError

PRECISIONS = ("float32", "bfloat16", "auto")


def autocast(precision: str, device: torch.device) -> AbstractContextManager:
    """``auto`` is bfloat16 on a CPU that has instructions for it. On the others it is slower than float32."""
    if precision not in PRECISIONS:
        raise InputError(f"`precision` is {precision!r}; choose one of {PRECISIONS}.")
    fast = precision == "auto" and device.type == "cpu" and cpu_has_bfloat16()
    return torch.autocast(device.type, torch.bfloat16) if fast or precision == "bfloat16" else nullcontext()


def working_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The type in which a layer would now compute with ``tensor``."""
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype
