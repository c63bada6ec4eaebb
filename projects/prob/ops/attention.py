"""Multi-scale deformable attention (Zhu et al., 2021): the operator and the layer around it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .cpu import DeformableAttentionCPU
from .reference import deformable_attention_reference


def deformable_attention(value: Tensor, level_shapes: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    """Sum weighted bilinear samples of several feature maps, in at least float32. Outside a map is zero.

    Args:
        value: (batch, pixels, heads, channels), the maps flattened one after another.
        level_shapes: (levels, 2), each map's height and width.
        positions: (batch, queries, heads, levels, points, 2), x and y, from 0 to 1 across a map.
        weights: (batch, queries, heads, levels, points).

    Returns:
        (batch, queries, heads, channels), of the value's type.
    """
    batch, pixels, heads, _ = value.shape
    on_cpu = value.device.type == "cpu"
    expected = (batch, weights.shape[1], heads, len(level_shapes), weights.shape[-1])
    # The kernels do not check their indices.
    if on_cpu and (
        weights.shape != expected or positions.shape != (*expected, 2) or level_shapes.prod(1).sum() != pixels
    ):
        raise ValueError(
            f"Shapes disagree: value {tuple(value.shape)}, levels {level_shapes.tolist()}, "
            f"positions {tuple(positions.shape)}, weights {tuple(weights.shape)}."
        )
    backend = DeformableAttentionCPU.apply if on_cpu else deformable_attention_reference
    dtype = torch.promote_types(value.dtype, torch.float32)
    return backend(value.to(dtype), level_shapes, positions.to(dtype), weights.to(dtype)).to(value.dtype)


class DeformableAttention(nn.Module):
    """Stands in for mmcv's ``MultiScaleDeformableAttention`` in a DETR layer, with its parameter names."""

    def __init__(
        self,
        embed_dims: int = 256,
        num_heads: int = 8,
        num_levels: int = 4,
        num_points: int = 4,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.embed_dims = embed_dims
        self.num_heads, self.num_levels, self.num_points = num_heads, num_levels, num_points
        self.sampling_offsets = nn.Linear(embed_dims, num_heads * num_levels * num_points * 2)
        self.attention_weights = nn.Linear(embed_dims, num_heads * num_levels * num_points)
        self.value_proj = nn.Linear(embed_dims, embed_dims)
        self.output_proj = nn.Linear(embed_dims, embed_dims)
        self.dropout = nn.Dropout(dropout)
        self.reset_parameters()

    @classmethod
    def in_place_of(cls, stock: Any) -> "DeformableAttention":
        return cls(stock.embed_dims, stock.num_heads, stock.num_levels, stock.num_points, stock.dropout.p)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Each head starts by looking in its own direction, 1, 2, ... pixels away, with equal weights."""
        for layer in (self.sampling_offsets, self.attention_weights, self.value_proj, self.output_proj):
            layer.weight.zero_()
            layer.bias.zero_()
        nn.init.xavier_uniform_(self.value_proj.weight)
        nn.init.xavier_uniform_(self.output_proj.weight)
        angles = torch.arange(self.num_heads) * (2 * math.pi / self.num_heads)
        steps = nn.functional.normalize(torch.stack([angles.cos(), angles.sin()], dim=1), p=math.inf)
        offsets = steps[:, None, None] * torch.arange(1, self.num_points + 1)[:, None]
        self.sampling_offsets.bias.view(self.num_heads, self.num_levels, self.num_points, 2).copy_(offsets)

    def forward(
        self,
        query: Tensor,
        *,
        value: Tensor,
        query_pos: Tensor,
        reference_points: Tensor,
        spatial_shapes: Tensor,
        key_padding_mask: Tensor | None = None,
        **unused: Any,
    ) -> Tensor:
        """Add to ``query`` (batch, queries, D) what it samples from ``value`` (batch, pixels, D).

        ``reference_points`` is (batch, queries, levels or 1, 2 or 4). Offsets from a point count in pixels.
        From a box, cx cy w h, they count so that the last point starts on its edge.
        """
        value = self.value_proj(value)
        if key_padding_mask is not None:
            value = value.masked_fill(key_padding_mask[..., None], 0)
        placed = query + query_pos
        layout = (*query.shape[:2], self.num_heads, self.num_levels, self.num_points)
        weights = self.attention_weights(placed).unflatten(-1, (self.num_heads, -1)).softmax(-1).view(layout)
        offsets = self.sampling_offsets(placed).view(*layout, 2)
        references = reference_points[:, :, None, :, None]
        if references.shape[-1] == 2:
            positions = references + offsets / spatial_shapes.flip(-1)[:, None]
        else:
            positions = references[..., :2] + offsets * (references[..., 2:] / (2 * self.num_points))
        sampled = deformable_attention(
            value.unflatten(-1, (self.num_heads, -1)), spatial_shapes, positions, weights
        )
        return query + self.dropout(self.output_proj(sampled.flatten(2)))
