"""A batch's ground truth, and which query is trained on which object."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Targets(NamedTuple):
    """The objects of a batch, padded to the same number per image."""

    labels: Tensor  # (batch, objects)
    boxes: Tensor  # (batch, objects, 4), cx cy w h as fractions of the image
    confidences: Tensor  # (batch, objects): 1 for a real label, less for a pseudo-label, 0 for padding
    counts: list[int]  # of each image's objects
    sizes: Tensor  # (batch, 4): width, height, width, height

    @classmethod
    def pad(
        cls,
        labels: Sequence[Tensor],
        boxes: Sequence[Tensor],
        confidences: Sequence[Tensor] | None = None,
        sizes: Tensor | None = None,
    ) -> "Targets":
        """From each image's tensors. Confidences and sizes are 1 by default."""
        confidences = confidences or [item.new_ones(len(item)) for item in boxes]
        return cls(
            pad_sequence(list(labels), batch_first=True),
            pad_sequence(list(boxes), batch_first=True),
            pad_sequence(list(confidences), batch_first=True),
            [len(image_labels) for image_labels in labels],
            boxes[0].new_ones(len(boxes), 4) if sizes is None else sizes,
        )

    def repeated(self, times: int) -> "Targets":
        """Each object so many times, so that a one-to-one matching gives it that many queries."""
        labels, boxes, confidences = (item.repeat_interleave(times, 1) for item in self[:3])
        return Targets(labels, boxes, confidences, [times * count for count in self.counts], self.sizes)


class Matches(NamedTuple):
    """Indices, each (pairs,): one entry for each matched pair of a query and an object."""

    layer: Tensor
    image: Tensor
    query: Tensor
    target: Tensor

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int, int, int]], device: torch.device) -> "Matches":
        """From one tuple of the four indices for each pair."""
        return cls(*torch.tensor(pairs, dtype=torch.long).reshape(-1, 4).T.to(device))

    def of_queries(self, values: Tensor) -> Tensor:
        """From (layers, batch, queries, ...) to (pairs, ...)."""
        return values[self.layer, self.image, self.query]

    def of_targets(self, values: Tensor) -> Tensor:
        """From (batch, objects, ...) to (pairs, ...)."""
        return values[self.image, self.target]


def require_finite(*outputs: Tensor) -> None:
    """Raises ``FloatingPointError`` otherwise."""
    if not all(tensor.isfinite().all() for tensor in outputs):
        raise FloatingPointError("The model's outputs are not finite.")
