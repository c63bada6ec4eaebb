"""Losses under which objectness tells objects from background, and the classifier only names them."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from .one_to_many import OneToManyCriterion
from .targets import Matches


def logit_of(log_probability: Tensor, least: float = 1e-4) -> Tensor:
    """Finite even for a probability of 1, which counts as ``least`` below that."""
    log_probability = log_probability - least
    return log_probability - (-log_probability.expm1()).log()


@dataclass(frozen=True)
class OverlapCriterion(OneToManyCriterion):
    """Objectness learns a box's IoU with its object, known or unknown, times that label's confidence.

    A known class's whole score, objectness times probability, learns the same for that class's objects. The
    unknown column learns only whether an object is unknown, and never sees background. ``distances`` are
    those of the exponent: the objectness is ``exp(-distance)``.

    Args:
        objectness_weight: Of the quality focal loss on the objectness.
    """

    objectness_weight: float = 2.0

    def score_losses(
        self,
        logits: Tensor,
        distances: Tensor | None,
        wanted: Tensor,
        counted: Tensor | None,
        matches: Matches,
        known_weights: Tensor,
    ) -> dict[str, Tensor]:
        log_objectness, overlap = -cast(Tensor, distances), wanted.amax(-1)
        unknown = self.classes.unknown_label
        counted = torch.ones_like(wanted, dtype=torch.bool) if counted is None else counted
        is_known = torch.arange(wanted.shape[-1], device=wanted.device) != unknown
        scores = logit_of(log_objectness[..., None] + functional.logsigmoid(logits))
        naming = functional.binary_cross_entropy_with_logits(
            logits[..., unknown], wanted[..., unknown] / overlap.clamp(min=1e-9), overlap, reduction="none"
        )
        objectness = self.elementwise_class_loss(logit_of(log_objectness), overlap)
        return {
            "loss_cls": self.class_loss(scores, wanted, counted & is_known)
            + self.unknown_weight * naming.sum((1, 2)),
            "loss_obj": self.objectness_weight * (objectness * (counted.all(-1) | (overlap > 0))).sum((1, 2)),
        }
