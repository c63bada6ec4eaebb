"""timm's Muon in a type that the device has. It has no setting for that, and always takes bfloat16."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from timm.optim import Muon
from torch import Tensor

from ..devices import cpu_has_bfloat16
from . import patched

_TIMM = import_module(Muon.__module__)
_orthogonalize: Callable[..., Tensor] = _TIMM.zeropower_via_newtonschulz


def _orthogonalize_natively(update: Tensor, *arguments: Any, **settings: Any) -> Tensor:
    dtype = torch.float32 if update.is_cpu and not cpu_has_bfloat16() else torch.bfloat16
    return _orthogonalize(update, *arguments, **settings, dtype=dtype)


class NativeMuon(Muon):
    """Orthogonalizes in float32 on a CPU that would emulate bfloat16."""

    def step(self, closure: Any = None) -> Any:
        with patched(_TIMM, "zeropower_via_newtonschulz", _orthogonalize_natively):
            return super().step(closure)
