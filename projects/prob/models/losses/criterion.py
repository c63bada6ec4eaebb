"""The terms that both kinds of matching share, for all decoder layers at once.

Logits, boxes and distances have the shapes of ``QueryOutputs``. Every loss has the shape (layers,).
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor, nn

from ...classes import TaskClasses
from ...errors import InputError
from .matching import focal_cost, least_cost_matches, overlaps
from .targets import Matches, Targets


class CustomParts(NamedTuple):
    """MMDetection's modules, each in place of a built-in part and of that part's weight."""

    loss_cls: nn.Module | None = None
    loss_bbox: nn.Module | None = None
    loss_iou: nn.Module | None = None
    assigner: Any = None


@dataclass(frozen=True)
class Criterion:
    """The head gives the first three fields, and ``model.bbox_head.loss`` may set the others.

    Args:
        classes: ``None`` for logits with one column, of any object.
        cls_weight: Of the class loss. It and the next two are the costs of Hungarian matching too.
        l1_weight: Of the L1 distance between boxes.
        giou_weight: Of one less their GIoU.
        objectness_weight: Of a matched query's squared distance from the Gaussian's centre.
        unknown_weight: Of the unknown column in the class loss.
        enough_objectness: A query with this objectness, at a temperature of 1, is pulled no further.
    """

    classes: TaskClasses | None
    embed_dims: int = 256
    custom: CustomParts = field(default_factory=CustomParts)
    cls_weight: float = 2.0
    l1_weight: float = 5.0
    giou_weight: float = 2.0
    objectness_weight: float = 8e-4
    unknown_weight: float = 0.1
    focal_alpha: float = 0.25
    focal_gamma: float = 2.0
    enough_objectness: float = 0.9

    def __post_init__(self) -> None:
        if not getattr(self.custom.loss_cls, "use_sigmoid", True):
            raise InputError("Each class has a sigmoid of its own, so `loss_cls` needs use_sigmoid=True.")

    @classmethod
    def settings(cls) -> list[str]:
        """The fields that a config may set."""
        return [item.name for item in fields(cls) if item.name not in ("classes", "embed_dims", "custom")]

    @torch.no_grad()
    def hungarian_match(self, logits: Tensor, boxes: Tensor, targets: Targets) -> Matches:
        """Deformable DETR's matching, with the costs of all layers and images from one computation."""
        layers, _, queries, _ = logits.shape
        own_logits = logits.gather(-1, targets.labels[:, None].expand(layers, -1, queries, -1))
        true_boxes = targets.boxes.expand(layers, -1, -1, -1)
        costs = (
            self.cls_weight * focal_cost(own_logits, self.focal_alpha, self.focal_gamma)
            + self.l1_weight * torch.cdist(boxes, true_boxes, p=1)
            - self.giou_weight * overlaps(boxes, true_boxes, "giou")
        )
        return least_cost_matches(costs, targets.counts)

    def elementwise_class_loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """The built-in loss of each logit, whose target is from 0 to 1."""
        raise NotImplementedError

    def class_targets(
        self,
        logits: Tensor,
        targets: Targets,
        matches: Matches,
        scores: Tensor,
        unknown: Tensor | float | None,
    ) -> Tensor:
        """A match's score in its object's column, and ``unknown`` in an unmatched query's unknown column."""
        wanted, (layer, image, query, _) = torch.zeros_like(logits), matches
        if self.classes and unknown is not None:
            wanted[..., self.classes.unknown_label] = unknown
            wanted[layer, image, query, self.classes.unknown_label] = 0
        wanted[layer, image, query, matches.of_targets(targets.labels)] = scores
        return wanted

    def class_loss(self, logits: Tensor, wanted: Tensor, counted: Tensor | None = None) -> Tensor:
        """The sum over the logits, or over those that are ``counted``."""
        if self.custom.loss_cls:
            # Each logit goes in as a sample of one class, since some of these losses sum over the classes.
            samples = logits.reshape(-1, 1), wanted.reshape(-1, 1)
            weight, losses = 1.0, self.custom.loss_cls(*samples, reduction_override="none").view_as(logits)
        else:
            weight, losses = self.cls_weight, self.elementwise_class_loss(logits, wanted)
        by_column = (losses if counted is None else losses * counted).sum((1, 2))
        if not self.classes:
            return weight * by_column.sum(1)
        known, unknown = by_column[:, self.classes.known_labels], by_column[:, self.classes.unknown_label]
        return weight * (known.sum(1) + self.unknown_weight * unknown)

    def box_losses(
        self, boxes: Tensor, targets: Targets, matches: Matches, weights: Tensor
    ) -> dict[str, Tensor]:
        """``loss_bbox`` and ``loss_iou``, summed over the matches with their ``weights``, (pairs,)."""
        layers, found, true = len(boxes), matches.of_queries(boxes), matches.of_targets(targets.boxes)

        def custom(loss: nn.Module, *pair: Tensor) -> Tensor:
            by_corner = weights[:, None].expand(-1, 4)
            masks = (by_corner * (matches.layer == layer)[:, None] for layer in range(layers))
            return torch.stack([loss(*pair, mask, avg_factor=1) for mask in masks])

        if self.custom.loss_iou:
            corners = (bbox_cxcywh_to_xyxy(item) * targets.sizes[matches.image] for item in (found, true))
            iou = custom(self.custom.loss_iou, *corners)
        else:
            giou = overlaps(found, true, "giou", aligned=True)
            iou = self.giou_weight * _by_layer(weights * (1 - giou), matches, layers)
        if self.custom.loss_bbox:
            distance = custom(self.custom.loss_bbox, found, true)
        else:
            distance = self.l1_weight * _by_layer(weights * (found - true).abs().sum(-1), matches, layers)
        return {"loss_bbox": distance, "loss_iou": iou}

    def objectness_loss(self, distances: Tensor, matches: Matches, weights: Tensor) -> Tensor:
        """The paper's term, which pulls the matched queries towards the Gaussian's centre."""
        pulled = matches.of_queries(distances).clamp(min=-self.embed_dims * math.log(self.enough_objectness))
        return self.objectness_weight * _by_layer(weights * pulled, matches, len(distances))


def _by_layer(values: Tensor, matches: Matches, layers: int) -> Tensor:
    return values.new_zeros(layers).index_add(0, matches.layer, values)
