"""Hungarian matching and PROB's losses, for all decoder layers at once and in float32."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmdet.utils import reduce_mean
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import sigmoid_focal_loss


class QueryOutputs(NamedTuple):
    """What the heads say of each query. Leading dimensions are (layers, batch, queries)."""

    logits: Tensor  # (..., K + 1), unknown last
    boxes: Tensor  # (..., 4), cx cy w h as fractions of the image
    distances: Tensor  # (...), squared Mahalanobis


class Targets(NamedTuple):
    """The objects of a batch, padded to the same number per image."""

    labels: Tensor  # (batch, objects)
    boxes: Tensor  # (batch, objects, 4), as in QueryOutputs
    confidences: Tensor  # (batch, objects): 1 for a real label, less for a model's, 0 for padding
    counts: list[int]

    @classmethod
    def pad(
        cls, labels: Sequence[Tensor], boxes: Sequence[Tensor], confidences: Sequence[Tensor] | None = None
    ) -> "Targets":
        confidences = confidences or [item.new_ones(len(item)) for item in boxes]
        labels, boxes, confidences = list(labels), list(boxes), list(confidences)
        return cls(
            pad_sequence(labels, batch_first=True),
            pad_sequence(boxes, batch_first=True),
            pad_sequence(confidences, batch_first=True),
            [len(image_labels) for image_labels in labels],
        )


class Matches(NamedTuple):
    """One entry for each matched pair of a query and an object."""

    layer: Tensor
    image: Tensor
    query: Tensor
    target: Tensor


def require_finite(*outputs: Tensor) -> None:
    if not all(tensor.isfinite().all() for tensor in outputs):
        raise FloatingPointError("The model's outputs are not finite.")


def _generalized_iou(first: Tensor, second: Tensor, aligned: bool) -> Tensor:
    corners = bbox_cxcywh_to_xyxy(first), bbox_cxcywh_to_xyxy(second)
    return bbox_overlaps(*corners, mode="giou", is_aligned=aligned, eps=1e-12)


@dataclass(frozen=True)
class SetCriterion:
    """Deformable DETR's set loss, with PROB's unknown column and objectness term.

    The class, L1 and GIoU weights are the matching costs too. Without ``unmatched_as_unknown``, a query that
    has no object is background, as in plain Deformable DETR.
    """

    cls_weight: float = 2.0
    l1_weight: float = 5.0
    giou_weight: float = 2.0
    objectness_weight: float = 8e-4
    unknown_weight: float = 0.1
    unmatched_as_unknown: bool = True
    focal_alpha: float = 0.25
    focal_gamma: float = 2.0
    embed_dims: int = 256  # the head fills it in

    @classmethod
    def settings(cls) -> list[str]:
        """The fields that a config may set."""
        return [item.name for item in fields(cls) if item.name != "embed_dims"]

    @torch.no_grad()
    def match(self, outputs: QueryOutputs, targets: Targets) -> Matches:
        """Give each object its own query in each layer, as far as there are queries."""
        layers, _, queries, _ = outputs.logits.shape
        logits = outputs.logits.gather(-1, targets.labels[:, None].expand(layers, -1, queries, -1))
        boxes = targets.boxes.expand(layers, -1, -1, -1)
        probability = logits.sigmoid()
        as_positive = -self.focal_alpha * (1 - probability) ** self.focal_gamma * (probability + 1e-8).log()
        as_negative = (self.focal_alpha - 1) * probability**self.focal_gamma * (1 - probability + 1e-8).log()
        costs = (
            self.cls_weight * (as_positive - as_negative)
            + self.l1_weight * torch.cdist(outputs.boxes, boxes, p=1)
            - self.giou_weight * _generalized_iou(outputs.boxes, boxes, aligned=False)
        ).cpu()
        require_finite(costs)
        pairs = [
            (layer, image, query, target)
            for layer, layer_costs in enumerate(costs.numpy())
            for image, count in enumerate(targets.counts)
            for query, target in zip(*linear_sum_assignment(layer_costs[image, :, :count]), strict=True)
        ]
        return Matches(*torch.from_numpy(np.array(pairs, np.int64).reshape(-1, 4).T).to(logits.device))

    def __call__(self, outputs: QueryOutputs, targets: Targets) -> dict[str, Tensor]:
        """Each weighted loss by layer, (layers,), divided by the ranks' mean number of objects."""
        layer, image, query, target = matches = self.match(outputs, targets)
        positives = torch.zeros_like(outputs.logits)
        positives[..., -1] = self.unmatched_as_unknown
        positives[layer, image, query, -1] = 0
        positives[layer, image, query, targets.labels[image, target]] = 1
        focal = sigmoid_focal_loss(outputs.logits, positives, self.focal_alpha, self.focal_gamma).sum((1, 2))
        sums = self.weighted_sums(focal, outputs.boxes, outputs.distances, targets, matches)
        objects = reduce_mean(focal.new_tensor(sum(targets.counts))).clamp(min=1)
        return {name: total / objects for name, total in sums.items()}

    def weighted_sums(
        self,
        focal: Tensor,
        boxes: Tensor,
        distances: Tensor | None,
        targets: Targets,
        matches: Matches,
        box_weights: Tensor | float = 1.0,
        objectness_weights: Tensor | float = 1.0,
    ) -> dict[str, Tensor]:
        """Each loss by layer, from the class loss by layer and column, and weights for the matches."""
        layer, image, query, target = matches

        def by_layer(values: Tensor) -> Tensor:
            return values.new_zeros(len(focal)).index_add(0, layer, values)

        boxes, true_boxes = boxes[layer, image, query], targets.boxes[image, target]
        overlap = _generalized_iou(boxes, true_boxes, aligned=True)
        sums = {
            "loss_cls": self.cls_weight * (focal[:, :-1].sum(1) + self.unknown_weight * focal[:, -1]),
            "loss_bbox": self.l1_weight * by_layer(box_weights * (boxes - true_boxes).abs().sum(-1)),
            "loss_iou": self.giou_weight * by_layer(box_weights * (1 - overlap)),
        }
        if distances is not None:
            # A query that is nearer than this is pulled no further, so the loss has a floor above 0.
            pulled = distances[layer, image, query].clamp(min=-self.embed_dims * math.log(0.9))
            sums["loss_obj"] = self.objectness_weight * by_layer(objectness_weights * pulled)
        return sums
