"""PROB's head for queries that start from proposed boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...ops.suppression import nms_indices
from ..head import OpenWorldHead, by_layer_name
from ..losses.one_to_many import OneToManyCriterion
from ..losses.targets import Matches, Targets
from ..outputs import DecoderOutputs, ForwardPass, Proposals
from ..predictions import EMPTY, BatchPredictions
from ..settings import InferenceSettings
from ..training_step import TrainingStep


@dataclass(frozen=True)
class ProposalSettings(InferenceSettings):
    """The further keys of a ``ProposalHead``'s ``test_cfg``.

    Args:
        nms_iou: Above it, the weaker box of a class is dropped.
        candidates_per_box: NMS starts from so many times ``max_per_img``.
        weigh_unknown: False to score unknown as the paper does, and not by ``weighed_unknown``.
        likeness_power: See ``weighed_unknown``.
        exclusion_power: See ``weighed_unknown``.
        unknown_scale: A factor on unknown scores, which sets their share of a prediction.
    """

    nms_iou: float = 0.5
    candidates_per_box: int = 10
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


def stepped(references: Tensor, steps: Tensor, max_log_step: float = 4) -> Tensor:
    """Boxes, (..., 4). Steps count in the reference's own size, so that small and large objects are alike."""
    centres = references[..., :2] + references[..., 2:] * steps[..., :2] / 2
    sizes = references[..., 2:] * steps[..., 2:].clamp(-max_log_step, max_log_step).exp()
    return torch.cat([centres, sizes], dim=-1)


@MODELS.register_module()
class ProposalHead(OpenWorldHead):
    """The head of a ``ProposalDETR``. It is trained one-to-many, so NMS removes its duplicates.

    Its classifier and regressor serve the cells too, but only the decoder's queries reach the Gaussian.
    ``loss`` has the fields of ``OneToManyCriterion``, and ``test_cfg`` those of ``ProposalSettings``.
    """

    criterion_type = OneToManyCriterion
    criterion: OneToManyCriterion
    settings_type = ProposalSettings
    settings: ProposalSettings

    def refine(self, queries: Tensor, boxes: Tensor) -> Tensor:
        """Better boxes, (..., 4), from queries, (..., D), and the boxes that they started from."""
        return stepped(boxes, self.regressor(queries).float())

    def regress(self, queries: Tensor, references: Sequence[Tensor]) -> Tensor:
        return self.refine(queries, torch.stack(list(references)).float())

    def propose(self, cells: Tensor, anchors: Tensor) -> Proposals:
        """From the cells, (batch, cells, D), and a box around each, (cells, 4)."""
        anchors = anchors.expand(cells.shape[0], -1, -1)
        return Proposals(self.classifier(cells).float(), self.refine(cells, anchors), anchors)

    def proposal_scores(self, proposals: Proposals) -> Tensor:
        """Each cell's best score of any class, (batch, cells), without gradients."""
        return self._with_weighed_unknown(proposals.logits.detach().sigmoid()).amax(-1)

    def match(self, current: ForwardPass, targets: Targets) -> Matches:
        references = torch.stack(list(current.decoded.references))
        return self.criterion.match(current.outputs.logits, current.outputs.boxes, references, targets)

    def loss(self, step: TrainingStep) -> dict[str, Tensor]:
        """The proposals' losses are named ``dense.name``."""
        regions = [sample.get("ignored_instances") for sample in step.samples]
        crowds, targets = self.targets(regions, step.samples) if any(regions) else None, step.targets
        logits, boxes, distances = step.current.outputs
        decoded = self.criterion.losses(
            logits, boxes, targets, step.matches, distances, step.unknown_queries, crowds
        )
        logits, boxes, anchors = (
            item[None] for item in cast(Sequence[Tensor], step.current.decoded.proposals)
        )
        matches = self.criterion.match(logits, boxes, anchors, targets)
        dense = self.criterion.losses(logits, boxes, targets, matches, crowds=crowds)
        return by_layer_name(decoded) | by_layer_name(dense, "dense.")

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

    def predict(self, decoded: DecoderOutputs) -> BatchPredictions:
        """The best (query, class) pairs that are left after NMS within each class."""
        most = self.settings.max_per_img
        found = self._best_pairs(decoded, self.settings.candidates_per_box * most)
        # Each class's boxes move to a region of their own, where they meet no others.
        extent = found.boxes.amax((1, 2), keepdim=True) - found.boxes.amin((1, 2), keepdim=True)
        apart = found.boxes + found.labels[..., None] * extent
        slots, is_kept = nms_indices(apart, self.settings.nms_iou, min(most, apart.shape[1]))
        found = found.take(slots)
        return found._replace(scores=found.scores.where(is_kept, EMPTY))
