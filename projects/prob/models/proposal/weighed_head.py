"""The default model's head, which ranks unknown boxes by a formula."""

from dataclasses import dataclass

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ..losses.one_to_many import OneToManyCriterion
from ..outputs import Proposals
from .head import BaseProposalHead, ProposalSettings


@dataclass(frozen=True)
class WeighedSettings(ProposalSettings):
    """The further keys of a ``ProposalHead``'s ``test_cfg``.

    Args:
        weigh_unknown: False to score unknown as the paper does, and not by ``weighed_unknown``.
        likeness_power: See ``weighed_unknown``.
        exclusion_power: See ``weighed_unknown``.
        unknown_scale: A factor on unknown scores, which sets their share of a prediction.
    """

    weigh_unknown: bool = True
    likeness_power: float = 2 / 3
    exclusion_power: float = 2
    unknown_scale: float = 1.0


def weighed_unknown(unknown: Tensor, known: Tensor, likeness_power: float, exclusion_power: float) -> Tensor:
    """``u^(1 - a) * sum(k)^a * (1 - max(k))^b``, (...), from the scores ``u``, (...), and ``k``, (..., K).

    The pseudo-labels that train ``u`` include sky and ground. Unlike those, an object resembles the known
    classes a little, and yet is none of them.
    """
    similarity, best = known.sum(-1), known.amax(-1)
    return unknown ** (1 - likeness_power) * similarity**likeness_power * (1 - best) ** exclusion_power


@MODELS.register_module()
class ProposalHead(BaseProposalHead):
    """Only the decoder's queries reach its Gaussian, and only known objects are pulled in.

    ``loss`` has the fields of ``OneToManyCriterion``, and ``test_cfg`` those of ``WeighedSettings``.
    """

    criterion_type = OneToManyCriterion
    settings_type = WeighedSettings
    settings: WeighedSettings

    def proposal_scores(self, proposals: Proposals) -> Tensor:
        return self._with_weighed_unknown(proposals.logits.detach().sigmoid()).amax(-1)

    def _with_weighed_unknown(self, scores: Tensor, scale: float = 1) -> Tensor:
        settings, label = self.settings, self.classes.unknown_label
        unknown, known = scores[..., label], scores[..., self.classes.known_labels]
        if settings.weigh_unknown:
            unknown = weighed_unknown(unknown, known, settings.likeness_power, settings.exclusion_power)
        is_unknown = torch.arange(scores.shape[-1], device=scores.device) == label
        return torch.where(is_unknown, scale * unknown[..., None], scores)

    def class_scores(self, objectness: Tensor, logits: Tensor) -> Tensor:
        """The paper's scores, with that of unknown weighed and scaled."""
        scores = super().class_scores(objectness, logits)
        return self._with_weighed_unknown(scores, self.settings.unknown_scale).clamp(max=1)
