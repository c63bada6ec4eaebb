"""Deformable attention on the CPU, as Numba kernels.

The value is laid out by head with its channels innermost, so a bilinear corner is one short vector
operation. A thread owns a whole (image, head) pair: no atomics, and the same result on any thread count.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# Everything but "no NaNs, no infinities": the bounds check has to reject those positions.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_kernel = numba.njit(parallel=True, cache=True, fastmath=_FAST_MATH)


@numba.njit(inline="always")
def _locate(position: np.ndarray, height: int, width: int) -> tuple[bool, int, int, float, float]:
    """Whether a point touches the map, the pixel to its upper left, and its distance from that pixel."""
    x, y = position[0] * width - 0.5, position[1] * height - 0.5
    if not (-1 <= x < width and -1 <= y < height):
        return False, 0, 0, 0.0, 0.0
    left, top = math.floor(x), math.floor(y)
    return True, left, top, x - left, y - top


@_kernel
def _forward(
    value: np.ndarray, shapes: np.ndarray, positions: np.ndarray, weights: np.ndarray, output: np.ndarray
) -> None:
    batch, queries, heads, levels, points = weights.shape
    for pair in numba.prange(batch * heads):
        image, head = pair // heads, pair % heads
        pixels = value[image, head]
        for query in range(queries):
            total = output[image, query, head]
            start = 0
            for level in range(levels):
                height, width = shapes[level, 0], shapes[level, 1]
                for point in range(points):
                    inside, left, top, dx, dy = _locate(
                        positions[image, query, head, level, point], height, width
                    )
                    if not inside:
                        continue
                    weight = weights[image, query, head, level, point]
                    for row in range(max(top, 0), min(top + 2, height)):
                        for column in range(max(left, 0), min(left + 2, width)):
                            share = (dy if row > top else 1 - dy) * (dx if column > left else 1 - dx)
                            scale = value.dtype.type(weight * share)
                            pixel = pixels[start + row * width + column]
                            for channel in range(len(total)):
                                total[channel] += scale * pixel[channel]
                start += height * width


@_kernel
def _backward(
    value: np.ndarray,
    shapes: np.ndarray,
    positions: np.ndarray,
    weights: np.ndarray,
    output_grad: np.ndarray,
    value_grad: np.ndarray,
    positions_grad: np.ndarray,
    weights_grad: np.ndarray,
) -> None:
    batch, queries, heads, levels, points = weights.shape
    for pair in numba.prange(batch * heads):
        image, head = pair // heads, pair % heads
        pixels, pixels_grad = value[image, head], value_grad[image, head]
        for query in range(queries):
            upstream = output_grad[image, query, head]
            start = 0
            for level in range(levels):
                height, width = shapes[level, 0], shapes[level, 1]
                for point in range(points):
                    inside, left, top, dx, dy = _locate(
                        positions[image, query, head, level, point], height, width
                    )
                    if not inside:
                        continue
                    weight = weights[image, query, head, level, point]
                    by_weight, by_x, by_y = 0.0, 0.0, 0.0
                    for row in range(max(top, 0), min(top + 2, height)):
                        y_share, y_slope = (dy, 1.0) if row > top else (1 - dy, -1.0)
                        for column in range(max(left, 0), min(left + 2, width)):
                            x_share, x_slope = (dx, 1.0) if column > left else (1 - dx, -1.0)
                            scale = value.dtype.type(weight * y_share * x_share)
                            index = start + row * width + column
                            pixel, pixel_grad = pixels[index], pixels_grad[index]
                            dot = value.dtype.type(0)
                            for channel in range(len(upstream)):
                                dot += upstream[channel] * pixel[channel]
                                pixel_grad[channel] += scale * upstream[channel]
                            by_weight += dot * y_share * x_share
                            by_x += dot * y_share * x_slope
                            by_y += dot * y_slope * x_share
                    weights_grad[image, query, head, level, point] = by_weight
                    positions_grad[image, query, head, level, point, 0] = by_x * weight * width
                    positions_grad[image, query, head, level, point, 1] = by_y * weight * height
                start += height * width


def _launch(kernel: numba.core.dispatcher.Dispatcher, *tensors: Tensor) -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # starting Numba's pool resets the OpenMP runtime they share
        torch.set_num_threads(threads)
    kernel(*(tensor.detach().contiguous().numpy() for tensor in tensors))


class DeformableAttentionCPU(torch.autograd.Function):
    """The kernels under autograd, with the arguments of ``deformable_attention``."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, level_shapes: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
        inputs = (value.transpose(1, 2).contiguous(), level_shapes, positions, weights)
        output = value.new_zeros(*weights.shape[:3], value.shape[-1])
        _launch(_forward, *inputs, output)
        ctx.save_for_backward(*inputs)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        value, level_shapes, positions, weights = ctx.saved_tensors
        grads = [tensor.new_zeros(tensor.shape) for tensor in (value, positions, weights)]
        _launch(_backward, value, level_shapes, positions, weights, grad, *grads)
        return grads[0].transpose(1, 2), None, grads[1], grads[2]
