"""Multi-scale deformable attention (Zhu et al., 2021) as one operator. The device picks the kernel."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .attention_reference import deformable_attention_reference
from .triton_support import triton_works


def deformable_attention(
    value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor
) -> Tensor:
    """Sum bilinear samples of several feature maps, weighted by a softmax, in at least float32.

    A point that is off its map, or not finite, samples zeros.

    Args:
        value: (batch, pixels, heads, channels), the maps flattened one after another.
        level_shapes: (levels, 2), each map's height and width.
        references: (batch, queries, levels, 2), x and y, from 0 to 1 across a map.
        offsets: (batch, queries, heads, levels, points, 2), x and y from the reference, in a map's pixels.
        logits: (batch, queries, heads, levels, points). The softmax is over levels and points.

    Returns:
        (batch, queries, heads, channels), of the value's type. Autocast on a CPU makes that float32.
    """
    has_kernel = value.is_cpu or (
        value.is_cuda and value.dtype != torch.float64 and triton_works(value.device)
    )
    # A trace is for use elsewhere, as in ONNX, and so must hold standard operators.
    attend = operator if has_kernel and not torch.jit.is_tracing() else deformable_attention_reference
    return attend(value, level_shapes, references, offsets, logits)


def _kernels(value: Tensor) -> ModuleType:
    """Imported on first use: Numba and Triton each take a part of a second."""
    if value.is_cuda:
        from . import attention_triton

        return attention_triton
    from . import attention_cpu

    return attention_cpu


def _check(value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor) -> None:
    (batch, _, heads, _), (_, queries, _, levels, points) = value.shape, logits.shape
    layout = (batch, queries, heads, levels, points)
    found = [tuple(tensor.shape) for tensor in (level_shapes, references, offsets, logits)]
    if found != [(levels, 2), (batch, queries, levels, 2), (*layout, 2), layout]:
        raise ValueError(f"The shapes {found} do not fit each other and a value of {tuple(value.shape)}.")


@torch.library.custom_op("prob_owod::deformable_attention", mutates_args=(), device_types=("cpu", "cuda"))
def operator(
    value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor
) -> Tensor:
    """``deformable_attention`` on the device's own kernel."""
    inputs = (value, level_shapes, references, offsets, logits)
    _check(*inputs)
    return _kernels(value).forward(*inputs).to(value.dtype)


@torch.library.custom_op(
    "prob_owod::deformable_attention_backward", mutates_args=(), device_types=("cpu", "cuda")
)
def _gradients(
    grad: Tensor, value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor
) -> list[Tensor]:
    grads = _kernels(value).backward(grad, value, level_shapes, references, offsets, logits)
    return [grad.to(of.dtype).contiguous() for grad, of in zip(grads, (value, offsets, logits), strict=True)]


@operator.register_fake
def _(value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
    return value.new_empty(*logits.shape[:3], value.shape[-1])


@_gradients.register_fake
def _(
    grad: Tensor, value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor
) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in (value, offsets, logits)]


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    _, level_shapes, references, _, _ = inputs = ctx.saved_tensors
    value_grad, offsets_grad, logits_grad = _gradients(grad, *inputs)
    references_grad = None
    if ctx.needs_input_grad[2]:
        references_grad = offsets_grad.sum((2, 4), dtype=references.dtype) * level_shapes.flip(1)
    return value_grad, None, references_grad, offsets_grad, logits_grad


operator.register_autograd(_backward, setup_context=_save_inputs)
# CUDA needs no rule: its kernel reads the half-precision tensors as they come, beside float32 references.
operator.register_autocast("cpu", torch.float32)
