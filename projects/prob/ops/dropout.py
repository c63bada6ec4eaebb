"""Dropout that keeps no mask. On a CPU, PyTorch draws its mask on one thread and stores it as floats."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .linear import is_eager

_SAME_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}  # zeroing bits serves every float type


def _uses_kernel(tensor: Tensor, rate: float) -> bool:
    return 0 < rate < 1 and tensor.is_cpu and tensor.is_contiguous() and is_eager()


def _new_seed() -> int:
    return int(torch.randint(2**62, ()))


def _zero_some(tensor: Tensor, rate: float, seed: int) -> Tensor:
    """In place, and unseen by autograd. The same seed zeroes the same elements."""
    from .dropout_cpu import zero_some

    zero_some(tensor.detach().view(-1).view(_SAME_SIZE[tensor.itemsize]), rate, seed)
    return tensor


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate, ctx.seed = rate, seed
        return _zero_some(tensor.contiguous() / (1 - rate), rate, seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, ctx.rate, ctx.seed), None, None


def dropout(tensor: Tensor, rate: float) -> Tensor:
    """As ``functional.dropout`` in training, for a tensor of any shape."""
    if _uses_kernel(tensor, rate):
        return _Dropout.apply(tensor, rate, _new_seed())
    return functional.dropout(tensor, rate) if rate > 0 else tensor


def relu_dropout_(tensor: Tensor, rate: float) -> Tensor:
    """Dropout after a ReLU, which may overwrite ``tensor``. Backward needs nothing but the result."""
    if _uses_kernel(tensor, rate):
        # ReLU passes no gradient where its result is zero, and so none to a dropped element.
        return _zero_some(tensor / (1 - rate), rate, _new_seed()).relu_()
    return dropout(functional.relu(tensor, inplace=not tensor.requires_grad), rate)
