"""Deformable attention on a GPU, as a Triton kernel.

A program takes a block of neighbouring queries of one head, which share most of their pixels. Softmax and
positions are computed in the kernel. Tensors are read in their own types, and sums are kept in float32.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = 512  # queries times channels: one 16-byte float32 access for each thread of 4 warps


@triton.jit
def _locate(reference: tl.tensor, offset: tl.tensor, size: tl.tensor, exists: tl.tensor) -> tuple:
    """Along one axis: the pixel before a point, and how far past it. Off the map that pixel is -2."""
    position = reference * size - 0.5 + tl.load(offset, exists, 0).to(tl.float32)
    position = tl.where(exists & (position >= -1) & (position < size), position, -2.0)
    before = tl.floor(position)
    return before.to(tl.int32), position - before


@triton.jit
def attend(
    value: tl.tensor,
    shapes: tl.tensor,
    references: tl.tensor,
    offsets: tl.tensor,
    logits: tl.tensor,
    output: tl.tensor,
    value_grad: tl.tensor,
    offsets_grad: tl.tensor,
    logits_grad: tl.tensor,
    pixels: tl.tensor,
    queries: tl.tensor,
    heads: tl.constexpr,
    channels: tl.constexpr,
    levels: tl.constexpr,
    points: tl.constexpr,
    block_queries: tl.constexpr,
    block_channels: tl.constexpr,
    block_samples: tl.constexpr,
) -> None:
    """Writes ``output``. Or, given the three gradients, reads the output's gradient there and writes them."""
    backward: tl.constexpr = value_grad is not None
    samples: tl.constexpr = levels * points
    pair = tl.program_id(1).to(tl.int64)
    image, head = pair // heads, pair % heads
    # Per-query values stay one-dimensional: as columns, each thread would load them once for every channel.
    query = tl.program_id(0) * block_queries + tl.arange(0, block_queries)
    exists = query < queries
    query = image * queries + query
    row = query * heads + head
    channel, sample = tl.arange(0, block_channels)[None, :], tl.arange(0, block_samples)[None, :]
    row_channels, has_channel = row[:, None] * channels + channel, exists[:, None] & (channel < channels)
    row_samples, has_sample = row[:, None] * samples + sample, exists[:, None] & (sample < samples)
    first_pixel = (image * pixels * heads + head) * channels + channel

    scores = tl.load(logits + row_samples, has_sample, 0).to(tl.float32)
    scores = tl.where(sample < samples, scores, float("-inf"))
    largest = tl.max(scores, 1)
    shares = tl.exp(scores - largest[:, None])
    normaliser = 1 / tl.sum(shares, 1)

    if backward:
        upstream = tl.load(output + row_channels, has_channel, 0).to(tl.float32)
        by_weights = tl.zeros((block_queries, block_samples), tl.float32)
    else:
        total = tl.zeros((block_queries, block_channels), tl.float32)
    start = 0
    for level in range(levels):
        height, width = tl.load(shapes + 2 * level).to(tl.int32), tl.load(shapes + 2 * level + 1).to(tl.int32)
        x = tl.load(references + 2 * (query * levels + level), exists, 0).to(tl.float32)
        y = tl.load(references + 2 * (query * levels + level) + 1, exists, 0).to(tl.float32)
        for point in tl.static_range(points):
            this = row * samples + level * points + point
            weight = tl.exp(tl.load(logits + this, exists, 0).to(tl.float32) - largest) * normaliser
            left, dx = _locate(x, offsets + 2 * this, width, exists)
            top, dy = _locate(y, offsets + 2 * this + 1, height, exists)
            if backward:
                sampled = tl.zeros((block_queries, block_channels), tl.float32)
                along_x, along_y = sampled, sampled
            for corner in tl.static_range(4):
                column, line = left + corner % 2, top + corner // 2
                x_share, y_share = dx if corner % 2 else 1 - dx, dy if corner // 2 else 1 - dy
                pixel = start + line * width + column
                on_map = (column >= 0) & (column < width) & (line >= 0) & (line < height)
                # Keeps wrong shapes in bounds: the host cannot check them without waiting for the GPU.
                mask = has_channel & (on_map & (pixel >= 0) & (pixel < pixels))[:, None]
                index = first_pixel + pixel.to(tl.int64)[:, None] * (heads * channels)
                found = tl.load(value + index, mask, 0).to(tl.float32)
                scale = (weight * x_share * y_share)[:, None]
                if backward:
                    sampled += found * (x_share * y_share)[:, None]
                    along_x += found * (y_share if corner % 2 else -y_share)[:, None]
                    along_y += found * (x_share if corner // 2 else -x_share)[:, None]
                    tl.atomic_add(value_grad + index, upstream * scale, mask, sem="relaxed")
                else:
                    total += found * scale
            if backward:
                by_weight = tl.sum(upstream * sampled, 1)[:, None]
                by_weights = tl.where(sample == level * points + point, by_weight, by_weights)
                tl.store(offsets_grad + 2 * this, weight * tl.sum(upstream * along_x, 1), exists)
                tl.store(offsets_grad + 2 * this + 1, weight * tl.sum(upstream * along_y, 1), exists)
        start += height * width

    if backward:
        weights = shares * normaliser[:, None]
        by_logits = weights * (by_weights - tl.sum(weights * by_weights, 1)[:, None])
        tl.store(logits_grad + row_samples, by_logits, has_sample)
    else:
        tl.store(output + row_channels, total, has_channel)


def constants(heads: int, channels: int, levels: int, points: int) -> dict[str, int]:
    """What the kernel is compiled for."""
    block_channels = triton.next_power_of_2(channels)
    return {
        "heads": heads,
        "channels": channels,
        "levels": levels,
        "points": points,
        "block_queries": max(_TILE // block_channels, 1),
        "block_channels": block_channels,
        "block_samples": triton.next_power_of_2(levels * points),
    }


def _launch(inputs: tuple[Tensor, ...], output: Tensor, grads: tuple[Tensor | None, ...]) -> None:
    (batch, pixels, heads, channels), (_, queries, _, levels, points) = inputs[0].shape, inputs[-1].shape
    sizes = constants(heads, channels, levels, points)
    grid = (triton.cdiv(queries, sizes["block_queries"]), batch * heads)
    with torch.cuda.device_of(output):
        attend[grid](*(tensor.contiguous() for tensor in inputs), output, *grads, pixels, queries, **sizes)


def forward(*inputs: Tensor) -> Tensor:
    """The arguments and the result are those of ``deformable_attention``."""
    value, *_, logits = inputs
    output = value.new_empty(*logits.shape[:3], value.shape[-1])
    _launch(inputs, output, (None, None, None))
    return output


def backward(output_grad: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of its value, offsets and logits."""
    value, _, _, offsets, logits = inputs
    value_grad = value.new_zeros(value.shape, dtype=torch.float32)
    grads = (value_grad, offsets.new_empty(offsets.shape), logits.new_empty(logits.shape))
    _launch(inputs, output_grad.contiguous(), grads)
    return grads
