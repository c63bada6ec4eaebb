"""Deformable attention on the CPU, as Numba kernels, compiled once for each width of a head.

A head's channels at one pixel are one vector. Forward, threads share out the queries. Backward, a thread owns
whole (image, head) pairs: no atomics, and the same result on any number of threads.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from . import lanes
from .jit import compiled
from .threads import launch

# No "nnan" or "ninf": the bounds check has to reject those positions.
_kernel = compiled(fastmath={"contract", "nsz"}, error_model="numpy")
_parallel = compiled(parallel=True)


@numba.njit(inline="always")
def _neighbours(reference: float, offset: float, size: float, one: float) -> tuple:
    """Along one axis: a point's two nearest pixels, their shares, and the shares' slopes.

    A pixel off the map is replaced by one on it, with no share. There is no branch, so loops vectorise.
    """
    position, zero, two = reference * size - one / (one + one) + offset, one - one, one + one
    position = position if (position >= -one) & (position < size) else -two
    before = np.floor(position)
    after, past = before + one, position - before
    has_before, has_after = one if before >= zero else zero, one if (after >= zero) & (after < size) else zero
    pixels = np.int32(max(before, zero)), np.int32(min(max(after, zero), size - one))
    return pixels, (has_before * (one - past), has_after * past), (-has_before, has_after)


@numba.njit(inline="always")
def _maps_by_sample(shapes: np.ndarray, heads: int, points: int, dtype: np.dtype) -> tuple:
    """For each sample of one query: its level, and that map's height, width and first pixel."""
    count = heads * len(shapes) * points
    levels, starts = np.empty(count, np.uint32), np.empty(count, np.int32)
    heights, widths = np.empty(count, dtype), np.empty(count, dtype)
    for sample in range(count):
        levels[sample] = level = sample // points % len(shapes)
        heights[sample], widths[sample], starts[sample] = shapes[level, 0], shapes[level, 1], 0
        for earlier in range(level):
            starts[sample] += shapes[earlier, 0] * shapes[earlier, 1]
    return levels, heights, widths, starts


@_kernel
def _forward_part(
    part: np.intp,
    parts: int,
    value: np.ndarray,
    shapes: np.ndarray,
    references: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    channels: np.ndarray,
    output: np.ndarray,
) -> None:
    batch, queries, heads, levels, points = weights.shape
    one, nothing = value.dtype.type(1), lanes.zeros(value, channels)
    level_of, heights, widths, starts = _maps_by_sample(shapes, heads, points, value.dtype)
    count, samples = len(starts), levels * points
    offsets, weights = offsets.reshape(-1, 2 * count), weights.reshape(-1, count)
    xs, ys = np.empty_like(widths), np.empty_like(widths)
    pixels, scales = np.empty(4 * count, np.int32), np.empty(4 * count, value.dtype)
    for index in range(batch * queries * part // parts, batch * queries * (part + 1) // parts):
        image, query = divmod(index, queries)
        for sample in range(count):
            xs[sample] = references[image, query, level_of[sample], 0]
            ys[sample] = references[image, query, level_of[sample], 1]
        # First each corner's pixel and weight, vectorised over samples. Then the sums, over channels.
        for sample in range(count):
            columns, x_shares, _ = _neighbours(xs[sample], offsets[index, 2 * sample], widths[sample], one)
            lines, y_shares, _ = _neighbours(ys[sample], offsets[index, 2 * sample + 1], heights[sample], one)
            start, width, weight = starts[sample], np.int32(widths[sample]), weights[index, sample]
            for corner in range(4):
                pixels[4 * sample + corner] = start + lines[corner // 2] * width + columns[corner % 2]
                scales[4 * sample + corner] = weight * y_shares[corner // 2] * x_shares[corner % 2]
        for head in range(heads):
            first_row, even, odd = image * value.shape[1] * heads + head, nothing, nothing
            for pair in range(2 * samples):  # two sums, so that one need not wait for the other
                this = np.uintp(4 * head * samples + 2 * pair)
                other = this + np.uintp(1)
                first = lanes.load(value, first_row + pixels[this] * heads, nothing)
                second = lanes.load(value, first_row + pixels[other] * heads, nothing)
                even = lanes.add_scaled(even, scales[this], first)
                odd = lanes.add_scaled(odd, scales[other], second)
            lanes.store(output, index * heads + head, lanes.add_scaled(even, one, odd))


@_kernel
def _backward_part(
    part: np.intp,
    parts: int,
    value: np.ndarray,
    shapes: np.ndarray,
    references: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    channels: np.ndarray,
    output_grad: np.ndarray,
    value_grad: np.ndarray,
    offsets_grad: np.ndarray,
    logits_grad: np.ndarray,
) -> None:
    batch, queries, heads, levels, points = weights.shape
    one, zero, nothing = value.dtype.type(1), value.dtype.type(0), lanes.zeros(value, channels)
    offsets, weights = offsets.reshape(-1, 2), weights.reshape(-1)
    offsets_grad, logits_grad = offsets_grad.reshape(-1, 2), logits_grad.reshape(-1)
    for pair in range(batch * heads * part // parts, batch * heads * (part + 1) // parts):
        image, head = divmod(pair, heads)
        for query in range(queries):
            row = (image * queries + query) * heads + head
            start, upstream, mean = pair * value.shape[2], lanes.load(output_grad, row, nothing), zero
            for level in range(levels):
                height, width = shapes[level, 0], shapes[level, 1]
                x, y = references[image, query, level, 0], references[image, query, level, 1]
                for point in range(points):
                    sample = np.uintp((row * levels + level) * points + point)
                    columns, x_shares, x_slopes = _neighbours(x, offsets[sample, 0], type(one)(width), one)
                    lines, y_shares, y_slopes = _neighbours(y, offsets[sample, 1], type(one)(height), one)
                    by_weight, by_x, by_y, weight = zero, zero, zero, weights[sample]
                    for corner in range(4):
                        line, column = divmod(corner, 2)
                        pixel = start + lines[line] * width + columns[column]
                        share = y_shares[line] * x_shares[column]
                        dot = lanes.dot(upstream, lanes.load(value, pixel, nothing))
                        by_weight += dot * share
                        by_x += dot * y_shares[line] * x_slopes[column]
                        by_y += dot * y_slopes[line] * x_shares[column]
                        grad = lanes.load(value_grad, pixel, nothing)
                        lanes.store(value_grad, pixel, lanes.add_scaled(grad, weight * share, upstream))
                    offsets_grad[sample, 0], offsets_grad[sample, 1] = weight * by_x, weight * by_y
                    logits_grad[sample] = by_weight
                    mean += weight * by_weight
                start += height * width
            for index in range(np.uintp(row * levels * points), np.uintp((row + 1) * levels * points)):
                logits_grad[index] = weights[index] * (logits_grad[index] - mean)


@_parallel
def _forward(parts: int, arguments: tuple) -> None:
    for part in numba.prange(parts):
        _forward_part(np.intp(part), parts, *arguments)


@_parallel
def _backward(parts: int, arguments: tuple) -> None:
    for part in numba.prange(parts):
        _backward_part(np.intp(part), parts, *arguments)


def _inputs(value: Tensor, shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor) -> tuple:
    # The kernels do not check their indices, and count a side's pixels in float32.
    if shapes.prod(1).sum() != value.shape[1] or not 0 < shapes.min() <= shapes.max() < 2**24:
        raise ValueError(f"Maps of {shapes.tolist()} do not make up the value's {value.shape[1]} pixels.")
    dtype = torch.promote_types(value.dtype, torch.float32)
    weights = logits.flatten(3).softmax(-1, dtype).view(logits.shape)
    value, references, offsets = (tensor.to(dtype).contiguous() for tensor in (value, references, offsets))
    return value, shapes.long().contiguous(), references, offsets, weights, lanes.width_of(value.shape[-1])


def forward(value: Tensor, *inputs: Tensor) -> Tensor:
    """The arguments and the result are those of ``deformable_attention``."""
    value, *_, weights, _ = arguments = _inputs(value, *inputs)
    output = value.new_empty(*weights.shape[:3], value.shape[-1])
    launch(_forward_part, _forward, *arguments, output)
    return output


def backward(output_grad: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of its value, offsets and logits."""
    value, *arguments = _inputs(*inputs)
    # Laid out by head, a thread's maps fit its cache, and lie apart from those that other threads write.
    by_head, (_, _, offsets, weights, _) = value.transpose(1, 2).contiguous(), arguments
    grads = torch.zeros_like(by_head), torch.empty_like(offsets), torch.empty_like(weights)
    launch(_backward_part, _backward, by_head, *arguments, output_grad.to(value.dtype).contiguous(), *grads)
    return grads[0].transpose(1, 2), grads[1], grads[2]
