"""Losses in which each object trains several queries, which takes far fewer epochs than one each."""

from dataclasses import dataclass

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmdet.utils import reduce_mean
from torch import Tensor
from torch.nn import functional

from .losses import Matches, SetCriterion, Targets, require_finite

_OBJECTS_AT_A_TIME = 128  # each meets every cell, so a crowded image would fill the memory


def _may_be_unlabelled(boxes: Tensor, targets: Targets, crowds: Targets, unknown: int) -> Tensor:
    """(layers, batch, queries, K + 1): a box lies in a crowd region of a class, and on no known object."""

    def overlaps(others: Targets, mode: str) -> Tensor:
        corners = bbox_cxcywh_to_xyxy(others.boxes).expand(len(boxes), -1, -1, -1)
        chunks = corners.split(_OBJECTS_AT_A_TIME, 2)
        return torch.cat(
            [bbox_overlaps(bbox_cxcywh_to_xyxy(boxes), item, mode, eps=1e-12) > 0.5 for item in chunks], 3
        )

    in_crowd = overlaps(crowds, "iof").float() @ functional.one_hot(crowds.labels, unknown + 1).float()
    is_sure = (targets.labels < unknown) & (targets.confidences == 1)
    return (in_crowd > 0) & ~(overlaps(targets, "iou") & is_sure[:, None]).any(-1, keepdim=True)


@dataclass(frozen=True)
class OneToManyCriterion(SetCriterion):
    """A class's target is the box's IoU times the label's confidence, under the quality focal loss
    (Li et al., 2020). The unknown column learns from objects labelled unknown, not from unmatched queries.

    ``unknown_weight`` weighs that column and the boxes of those objects. As in the paper, only known
    objects are pulled towards the Gaussian's centre. A crowd region may hold its class unlabelled, and so
    gives that class no negatives.
    """

    unknown_weight: float = 1.0
    matches_per_object: int = 3

    @classmethod
    def settings(cls) -> list[str]:
        return [name for name in super().settings() if name != "unmatched_as_unknown"]

    @torch.no_grad()
    def assign(
        self, logits: Tensor, boxes: Tensor, references: Tensor, targets: Targets
    ) -> tuple[Matches, Tensor]:
        """Each object's best queries, with their IoUs. A query takes one object, a known one if it can."""
        layers, batch, queries, columns = logits.shape
        require_finite(logits, boxes)
        ends, starts = bbox_cxcywh_to_xyxy(boxes), bbox_cxcywh_to_xyxy(references)

        def best_queries(objects: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
            objects = bbox_cxcywh_to_xyxy(objects).expand(layers, -1, -1, -1)
            ious, start_ious = (bbox_overlaps(objects, item, eps=1e-12) for item in (ends, starts))
            by_class = logits.mT.gather(2, labels[..., None].expand(layers, -1, -1, queries))
            # Where a query started settles the choice early in training, while the boxes are still poor.
            fitness = (0.7 * ious + 0.3 * start_ious) * (0.1 * functional.logsigmoid(by_class)).exp()
            best, query = fitness.topk(min(self.matches_per_object, queries))
            return best, query, ious.gather(3, query)

        chunks = map(
            best_queries, *(item.split(_OBJECTS_AT_A_TIME, 1) for item in (targets.boxes, targets.labels))
        )
        best, query, iou = (torch.cat(parts, 2) for parts in zip(*chunks, strict=True))
        layer, image, target, _ = torch.nonzero(best > 0, as_tuple=True)
        query, iou = query[best > 0], iou[best > 0]

        claims = iou + (targets.labels[image, target] < columns - 1) * (iou > 0.3)
        order = claims.argsort(descending=True, stable=True)
        slots, places = ((layer * batch + image) * queries + query)[order], torch.arange(len(order)).to(order)
        first = order.new_zeros(layers * batch * queries)
        kept = order[first.scatter_reduce(0, slots, places, "amin", include_self=False)[slots] == places]
        return Matches(layer[kept], image[kept], query[kept], target[kept]), iou[kept]

    def losses(
        self,
        logits: Tensor,
        boxes: Tensor,
        references: Tensor,
        targets: Targets,
        distances: Tensor | None = None,
        crowds: Targets | None = None,
    ) -> dict[str, Tensor]:
        """Each weighted loss by layer, per match of a known object. Shapes are as in ``QueryOutputs``."""
        matches, iou = self.assign(logits, boxes, references, targets)
        layer, image, query, target = matches
        unknown = logits.shape[-1] - 1
        labels, confidence = targets.labels[image, target], targets.confidences[image, target]

        wanted = torch.zeros_like(logits)
        wanted[layer, image, query, labels] = iou * confidence
        entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        if crowds:
            entropy = entropy * ((wanted > 0) | ~_may_be_unlabelled(boxes.detach(), targets, crowds, unknown))
        focal = (entropy * (logits.sigmoid() - wanted).abs() ** self.focal_gamma).sum((1, 2))

        weights, is_known = confidence * iou.sqrt(), labels < unknown
        box_weights = torch.where(is_known, weights, self.unknown_weight * weights)
        known_objects = (targets.confidences * (targets.labels < unknown)).sum()
        sums = self.weighted_sums(focal, boxes, distances, targets, matches, box_weights, weights * is_known)
        count = self.matches_per_object * reduce_mean(known_objects).clamp(min=1)
        return {name: total / count for name, total in sums.items()}
