"""The paper's losses: Deformable DETR's, with an unknown column and an objectness term."""

from dataclasses import dataclass

import torch
from mmdet.utils import reduce_mean
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from .criterion import Criterion
from .matching import assigner_matches, overlaps
from .targets import Matches, Targets


@dataclass(frozen=True)
class SetCriterion(Criterion):
    """Each object trains one query in each decoder layer, under the sigmoid focal loss.

    Args:
        unmatched_as_unknown: Whether a query that has no object is a positive for unknown, as in the paper.
            Otherwise it is background, as in plain Deformable DETR.
        duplicate_iou: If set, an unmatched query whose box has a higher IoU with a labelled object is
            background, and no positive for unknown. The paper has no such rule.
    """

    unmatched_as_unknown: bool = True
    duplicate_iou: float | None = None

    @torch.no_grad()
    def match(self, logits: Tensor, boxes: Tensor, targets: Targets) -> Matches:
        """By the config's assigner, or else by Hungarian matching."""
        if self.custom.assigner:
            return assigner_matches(self.custom.assigner, logits, boxes, targets)
        return self.hungarian_match(logits, boxes, targets)

    def elementwise_class_loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        return sigmoid_focal_loss(logits, wanted, self.focal_alpha, self.focal_gamma)

    def losses(
        self,
        logits: Tensor,
        boxes: Tensor,
        targets: Targets,
        matches: Matches,
        distances: Tensor | None = None,
        unknown_queries: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Each weighted loss, (layers,), divided by the ranks' mean number of objects.

        A pseudo-label counts by its confidence. ``unknown_queries`` overrules this class's own rule.
        """
        confidences = matches.of_targets(targets.confidences)
        unknown = self._unknown_targets(boxes, targets) if unknown_queries is None else unknown_queries
        sums = {
            "loss_cls": self.class_loss(
                logits, self.class_targets(logits, targets, matches, confidences, unknown)
            ),
            **self.box_losses(boxes, targets, matches, confidences),
        }
        if distances is not None:
            sums["loss_obj"] = self.objectness_loss(distances, matches, confidences)
        objects = reduce_mean(targets.confidences.sum()).clamp(min=1)
        return {name: total / objects for name, total in sums.items()}

    def _unknown_targets(self, boxes: Tensor, targets: Targets) -> Tensor | float:
        if not (self.classes and self.unmatched_as_unknown and self.duplicate_iou):
            return float(self.unmatched_as_unknown)
        ious = overlaps(boxes.detach(), targets.boxes.expand(len(boxes), -1, -1, -1))
        return (ious <= self.duplicate_iou).all(-1).float()
