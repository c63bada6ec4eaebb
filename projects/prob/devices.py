"""The one place that chooses a device, and what a CPU can do."""

from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features

from .errors import InputError


def choose_device(name: "str | torch.device | None" = None) -> str:
    """``name``, if this machine has it. By default CUDA if there is one, and else the CPU.

    Apple's MPS has to be asked for, since nothing here has run on it.
    """
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cpu", *["cuda"] * bool(gpus), *(f"cuda:{index}" for index in range(gpus))]
    present += ["mps", "mps:0"] * torch.backends.mps.is_available()
    if name is not None and str(name) not in present:
        raise InputError(f"There is no device {str(name)!r} here. PyTorch sees {', '.join(present)}.")
    return str(name or ("cuda" if gpus else "cpu"))


@cache
def cpu_has_bfloat16() -> bool:
    """Whether it has the AVX-512 BF16 instructions."""
    return get_host_cpu_features().get("avx512bf16", False)
