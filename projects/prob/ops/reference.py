"""Deformable attention in plain PyTorch: the definition, for any device and precision."""

import torch
from torch import Tensor
from torch.nn import functional


def deformable_attention_reference(
    value: Tensor, level_shapes: Tensor, positions: Tensor, weights: Tensor
) -> Tensor:
    """Equation 3 of Zhu et al. (2021), with the arguments of ``deformable_attention``."""
    batch, _, heads, channels = value.shape
    shapes = level_shapes.tolist()
    maps = value.permute(0, 2, 3, 1).flatten(0, 1).split([height * width for height, width in shapes], dim=2)
    grids = 2 * positions.transpose(1, 2).flatten(0, 1) - 1
    weights = weights.transpose(1, 2).flatten(0, 1)
    output = value.new_zeros(batch * heads, channels, positions.shape[1])
    for level, shape in enumerate(shapes):
        samples = functional.grid_sample(
            maps[level].unflatten(2, shape), grids[:, :, level], padding_mode="zeros", align_corners=False
        )
        output = output + torch.sum(samples * weights[:, None, :, level], dim=-1)
    return output.unflatten(0, (batch, heads)).permute(0, 3, 1, 2)
