"""Deformable attention in plain PyTorch: the definition, for any device and precision."""

import torch
from torch import Tensor
from torch.nn import functional


def deformable_attention_reference(
    value: Tensor, level_shapes: Tensor, references: Tensor, offsets: Tensor, logits: Tensor
) -> Tensor:
    """Equation 3 of Zhu et al. (2021), with the arguments of ``deformable_attention``."""
    batch, _, heads, channels = value.shape
    shapes, dtype = level_shapes.tolist(), torch.promote_types(value.dtype, torch.float32)
    by_head = value.to(dtype).permute(0, 2, 3, 1).flatten(0, 1)
    maps = by_head.split([height * width for height, width in shapes], dim=2)
    positions = references[:, :, None, :, None] + offsets.to(dtype) / level_shapes.flip(1)[:, None]
    # grid_sample turns a position that is not finite into NaN. -2 is off every map.
    positions = positions.where(positions.abs() < 2, -2)
    grids = 2 * positions.to(dtype).transpose(1, 2).flatten(0, 1) - 1
    weights = logits.flatten(3).softmax(-1, dtype).view(logits.shape).transpose(1, 2).flatten(0, 1)
    output = by_head.new_zeros(batch * heads, channels, offsets.shape[1])
    for level, shape in enumerate(shapes):
        samples = functional.grid_sample(
            maps[level].unflatten(2, shape), grids[:, :, level], padding_mode="zeros", align_corners=False
        )
        output = output + torch.sum(samples * weights[:, None, :, level], dim=-1)
    return output.unflatten(0, (batch, heads)).permute(0, 3, 1, 2).to(value.dtype)
