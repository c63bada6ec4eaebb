"""Losses in which each object trains several queries, which takes far fewer epochs than one each."""

from dataclasses import dataclass

import torch
from mmdet.utils import reduce_mean
from torch import Tensor
from torch.nn import functional

from ...classes import TaskClasses
from .criterion import Criterion
from .matching import assigner_matches, overlaps
from .targets import Matches, Targets, require_finite

_OBJECTS_AT_A_TIME = 128  # each meets every cell, so a crowded image would fill the memory


@dataclass(frozen=True)
class OneToManyCriterion(Criterion):
    """A class's target is the box's IoU times the label's confidence, under the quality focal loss
    (Li et al., 2020). The unknown column learns from objects labelled unknown, not from unmatched queries.

    As in the paper, only known objects are pulled towards the Gaussian's centre. A crowd region may hold its
    class unlabelled, and so gives that class no negatives.

    Args:
        unknown_weight: Of the unknown column, and of the boxes of unknown objects.
        matches_per_object: An object takes the queries of the highest ``IoU * probability^class_power``.
        reference_share: The part of that IoU that is of the box which the query started from. It settles the
            choice early in training, while the predicted boxes are still poor.
        known_iou: From this IoU on, a known object wins a query from any unknown one.
        crowd_overlap: A box is in a crowd region if more than this share of it is, and its IoU with every
            labelled known object is at most this.
    """

    classes: TaskClasses
    unknown_weight: float = 1.0
    matches_per_object: int = 3
    class_power: float = 0.1
    reference_share: float = 0.3
    known_iou: float = 0.3
    crowd_overlap: float = 0.5

    @torch.no_grad()
    def match(self, logits: Tensor, boxes: Tensor, references: Tensor, targets: Targets) -> Matches:
        """Each object's best queries. A query takes one object. ``references`` has the shape of ``boxes``."""
        if self.custom.assigner:
            return assigner_matches(self.custom.assigner, logits, boxes, targets)
        layers, batch, queries, _ = logits.shape
        require_finite(logits, boxes)

        def best_queries(objects: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
            ious, start_ious = (
                overlaps(objects.expand(layers, -1, -1, -1), item) for item in (boxes, references)
            )
            by_class = logits.mT.gather(2, labels[..., None].expand(layers, -1, -1, queries))
            mixed_ious = (1 - self.reference_share) * ious + self.reference_share * start_ious
            fitness = mixed_ious * (self.class_power * functional.logsigmoid(by_class)).exp()
            best, query = fitness.topk(min(self.matches_per_object, queries))
            return best, query, ious.gather(3, query)

        chunks = map(
            best_queries, *(item.split(_OBJECTS_AT_A_TIME, 1) for item in (targets.boxes, targets.labels))
        )
        best, query, iou = (torch.cat(parts, 2) for parts in zip(*chunks, strict=True))
        layer, image, target, _ = torch.nonzero(best > 0, as_tuple=True)
        query, iou = query[best > 0], iou[best > 0]

        claims = iou + self._is_known(targets)[image, target] * (iou > self.known_iou)
        order = claims.argsort(descending=True, stable=True)
        slots, ranks = ((layer * batch + image) * queries + query)[order], torch.arange(len(order)).to(order)
        first = order.new_zeros(layers * batch * queries)
        kept = order[first.scatter_reduce(0, slots, ranks, "amin", include_self=False)[slots] == ranks]
        return Matches(layer[kept], image[kept], query[kept], target[kept])

    def elementwise_class_loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return entropy * (logits.sigmoid() - wanted).abs() ** self.focal_gamma

    def losses(
        self,
        logits: Tensor,
        boxes: Tensor,
        targets: Targets,
        matches: Matches,
        distances: Tensor | None = None,
        unknown_queries: Tensor | None = None,
        crowds: Targets | None = None,
    ) -> dict[str, Tensor]:
        """Each weighted loss, (layers,), per match of a known object."""
        iou = overlaps(matches.of_targets(targets.boxes), matches.of_queries(boxes.detach()), aligned=True)
        confidences, is_known = map(matches.of_targets, (targets.confidences, self._is_known(targets)))
        wanted = self.class_targets(logits, targets, matches, iou * confidences, unknown_queries)
        counted = (wanted > 0) | ~self._may_be_unlabelled(boxes.detach(), targets, crowds) if crowds else None
        weights = confidences * iou.sqrt()
        sums = self.score_losses(logits, distances, wanted, counted, matches, weights * is_known)
        sums |= self.box_losses(
            boxes, targets, matches, weights.where(is_known, self.unknown_weight * weights)
        )
        known_objects = reduce_mean((targets.confidences * self._is_known(targets)).sum()).clamp(min=1)
        return {name: total / (self.matches_per_object * known_objects) for name, total in sums.items()}

    def score_losses(
        self,
        logits: Tensor,
        distances: Tensor | None,
        wanted: Tensor,
        counted: Tensor | None,
        matches: Matches,
        known_weights: Tensor,
    ) -> dict[str, Tensor]:
        """``loss_cls`` and ``loss_obj``, summed. ``known_weights``, (pairs,), are 0 for unknown objects."""
        sums = {"loss_cls": self.class_loss(logits, wanted, counted)}
        if distances is not None:
            sums["loss_obj"] = self.objectness_loss(distances, matches, known_weights)
        return sums

    def _is_known(self, targets: Targets) -> Tensor:
        return targets.labels != self.classes.unknown_label

    def _may_be_unlabelled(self, boxes: Tensor, targets: Targets, crowds: Targets) -> Tensor:
        """(layers, batch, queries, K + 1): a box is in a class's crowd region, and on no known object."""

        def lies_on(others: Targets, mode: str) -> Tensor:
            chunks = others.boxes.expand(len(boxes), -1, -1, -1).split(_OBJECTS_AT_A_TIME, 2)
            return torch.cat([overlaps(boxes, item, mode) > self.crowd_overlap for item in chunks], 3)

        in_crowd = (
            lies_on(crowds, "iof").float()
            @ functional.one_hot(crowds.labels, len(self.classes.names)).float()
        )
        is_labelled = self._is_known(targets) & (targets.confidences == 1)
        return (in_crowd > 0) & ~(lies_on(targets, "iou") & is_labelled[:, None]).any(-1, keepdim=True)
