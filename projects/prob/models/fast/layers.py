"""mmcv's transformer layers with their own parameters and results, on our operators."""

from typing import Any

import torch
from mmcv.cnn.bricks.transformer import FFN
from mmcv.ops import MultiScaleDeformableAttention
from torch import Tensor, nn

from ...ops.attention import deformable_attention
from ...ops.dropout import dropout, relu_dropout_
from ...ops.linear import is_eager, linear

_HIDDEN_ELEMENTS = 2**21  # of an FFN's chunk: it stays in the cache, and in memory that malloc reuses


def _rate(layer: nn.Dropout) -> float:
    return layer.p if layer.training else 0.0


class FastLinear(nn.Linear):
    """``nn.Linear`` through ``ops.linear``."""

    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


class FastFFN(FFN):
    """mmcv's FFN, in chunks that stay in the cache, and with dropout that stores no mask."""

    @staticmethod
    def suits(stock: FFN) -> bool:
        """Whether this class computes what ``stock`` does."""
        plain = isinstance(stock.gamma2, nn.Identity) and isinstance(stock.dropout_layer, nn.Identity)
        return plain and stock.add_identity and stock.num_fcs == 2 and type(stock.layers[0][1]) is nn.ReLU

    def forward(self, x: Tensor, identity: Tensor | None = None) -> Tensor:
        (widen, _, inner_dropout), narrow, outer_dropout = self.layers

        def through(rows: Tensor) -> Tensor:
            return narrow(relu_dropout_(widen(rows), _rate(inner_dropout)))

        chunk = max(_HIDDEN_ELEMENTS // self.feedforward_channels, 1)
        if x.is_cpu and is_eager() and x.shape[:-1].numel() > chunk:
            output = torch.cat([through(rows) for rows in x.flatten(0, -2).split(chunk)]).view(x.shape)
        else:
            output = through(x)
        return (x if identity is None else identity) + dropout(output, _rate(outer_dropout))


class DeformableAttention(MultiScaleDeformableAttention):
    """Never calls mmcv's compiled operator."""

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        identity: Tensor | None = None,
        query_pos: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        reference_points: Any = None,
        spatial_shapes: Any = None,
        level_start_index: Tensor | None = None,
        **unused: Any,
    ) -> Tensor:
        """Add to ``query`` (batch, queries, D) what it samples from ``value`` (batch, pixels, D).

        ``reference_points`` is (batch, queries, levels or 1, 2 or 4). Offsets from a point count in pixels.
        From a box, cx cy w h, they count so that the last point starts on its edge.
        """
        placed, value = query if query_pos is None else query + query_pos, query if value is None else value
        if not self.batch_first:
            placed, value = placed.transpose(0, 1), value.transpose(0, 1)
        value = self.value_proj(value)
        if key_padding_mask is not None:
            value = value.masked_fill(key_padding_mask[..., None], 0)
        layout = (self.num_heads, self.num_levels, self.num_points)
        offsets = self.sampling_offsets(placed).unflatten(-1, (*layout, 2))
        logits = self.attention_weights(placed).unflatten(-1, layout)
        references = reference_points.expand(*placed.shape[:2], self.num_levels, -1)
        if references.shape[-1] == 4:
            references, sides = references.split(2, dim=-1)
            offsets = offsets * (sides * spatial_shapes.flip(1) / (2 * self.num_points))[:, :, None, :, None]
        value = value.unflatten(-1, (self.num_heads, -1))
        sampled = deformable_attention(value, spatial_shapes, references, offsets, logits)
        output = dropout(self.output_proj(sampled.flatten(2)), _rate(self.dropout))
        return (query if identity is None else identity) + (
            output if self.batch_first else output.transpose(0, 1)
        )
