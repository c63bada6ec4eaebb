"""What passes from a decoder to the head, and from the head to the losses.

Boxes are cx cy w h, as fractions of the image. D is the width of a query, and K the number of known classes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Proposals(NamedTuple):
    """What a two-stage model says of the cells of its feature maps, before it chooses its queries."""

    logits: Tensor  # (batch, cells, K + 1), or (batch, cells, 1) if they have no class
    boxes: Tensor  # (batch, cells, 4)
    anchors: Tensor | None = None  # (batch, cells, 4), the boxes that they started from
    distances: Tensor | None = None  # (batch, cells), if they have an objectness


class Denoising(NamedTuple):
    """DINO's extra queries in training. Each group has a near copy of every object, and then a far one."""

    queries: Tensor  # (layers, batch, queries, D)
    references: Sequence[Tensor]
    groups: int


class DecoderOutputs(NamedTuple):
    """The queries after each decoder layer."""

    queries: Tensor  # (layers, batch, queries, D)
    references: Sequence[Tensor]  # the point or box that each layer started from, (batch, queries, 2 or 4)
    proposals: Proposals | None = None
    denoising: Denoising | None = None

    def last_layer(self) -> "DecoderOutputs":
        """All that inference needs."""
        return DecoderOutputs(self.queries[-1:], self.references[-1:])


class QueryOutputs(NamedTuple):
    """What the head says of each query, in float32."""

    logits: Tensor  # (layers, batch, queries, K + 1)
    boxes: Tensor  # (layers, batch, queries, 4)
    distances: Tensor  # (layers, batch, queries), squared Mahalanobis


class ForwardPass(NamedTuple):
    """Everything that a detector computes for a batch."""

    features: tuple[Tensor, ...]  # the backbone's maps, each (batch, channels, rows, columns)
    decoded: DecoderOutputs
    outputs: QueryOutputs
