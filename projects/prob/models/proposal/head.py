"""PROB's head for queries that start from proposed boxes."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor
from torch.nn import functional

from ...ops.suppression import nms_indices
from ..head import OpenWorldHead, by_layer_name
from ..losses.one_to_many import OneToManyCriterion
from ..losses.overlap import OverlapCriterion
from ..losses.targets import Matches, Targets
from ..outputs import DecoderOutputs, ForwardPass, Proposals
from ..predictions import EMPTY, BatchPredictions, rows_of
from ..settings import InferenceSettings
from ..training_step import TrainingStep


@dataclass(frozen=True)
class ProposalSettings(InferenceSettings):
    """The further keys of ``test_cfg`` for a ``ProposalDETR``.

    Args:
        nms_iou: Above it, the weaker box of a class is dropped.
        candidates_per_box: NMS starts from so many times ``max_per_img``.
        vote_iou: If given, a box that NMS keeps moves to a mean of its class's boxes from this IoU on.
    """

    nms_iou: float = 0.5
    candidates_per_box: int = 10
    vote_iou: float | None = None


def stepped(references: Tensor, steps: Tensor, max_log_step: float = 4) -> Tensor:
    """Boxes, (..., 4). Steps count in the reference's own size, so that small and large objects are alike."""
    centres = references[..., :2] + references[..., 2:] * steps[..., :2] / 2
    sizes = references[..., 2:] * steps[..., 2:].clamp(-max_log_step, max_log_step).exp()
    return torch.cat([centres, sizes], dim=-1)


def voted(kept: Tensor, boxes: Tensor, scores: Tensor, least_iou: float) -> Tensor:
    """Each candidate's share, (batch, kept, boxes), in the place of a ``kept`` box (Gidaris et al., 2015).

    A share grows from 0 at ``least_iou``, so the result hardly depends on which of near ties NMS kept.
    """
    nearness = (bbox_overlaps(kept, boxes, eps=1e-12) - least_iou).clamp(min=0)
    return functional.normalize(nearness.sqrt() * scores.clamp(min=1e-6)[:, None] ** 2, p=1, dim=2, eps=1e-30)


class BaseProposalHead(OpenWorldHead):
    """The head of a ``ProposalDETR``. It is trained one-to-many, so NMS removes its duplicates.

    Its classifier and regressor serve the cells too.
    """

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

    @abstractmethod
    def proposal_scores(self, proposals: Proposals) -> Tensor:
        """Each cell's best score of any class, (batch, cells), without gradients."""

    def match(self, current: ForwardPass, targets: Targets) -> Matches:
        references = torch.stack(list(current.decoded.references))
        return self.criterion.match(current.outputs.logits, current.outputs.boxes, references, targets)

    def loss(self, step: TrainingStep) -> dict[str, Tensor]:
        """The proposals' losses are named ``dense.name``."""
        regions = [sample.get("ignored_instances") for sample in step.samples]
        crowds, targets = self.targets(regions, step.samples) if any(regions) else None, step.targets
        logits, boxes, distances = step.current.outputs
        decoded = self.criterion.losses(
            logits, boxes, targets, step.matches, self._for_loss(distances), step.unknown_queries, crowds
        )
        cells = cast(Proposals, step.current.decoded.proposals)
        logits, boxes, anchors = cells.logits[None], cells.boxes[None], cast(Tensor, cells.anchors)[None]
        matches = self.criterion.match(logits, boxes, anchors, targets)
        of_cells = None if cells.distances is None else self._for_loss(cells.distances[None])
        dense = self.criterion.losses(logits, boxes, targets, matches, of_cells, crowds=crowds)
        return by_layer_name(decoded) | by_layer_name(dense, "dense.")

    def _for_loss(self, distances: Tensor) -> Tensor:
        """As the criterion takes them."""
        return distances

    def predict(self, decoded: DecoderOutputs) -> BatchPredictions:
        """The best (query, class) pairs that are left after NMS within each class."""
        settings = self.settings
        pairs = self._best_pairs(decoded, settings.candidates_per_box * settings.max_per_img)
        # Each class's boxes move to a region of their own, where they meet no others.
        extent = pairs.boxes.amax((1, 2), keepdim=True) - pairs.boxes.amin((1, 2), keepdim=True)
        apart = pairs.boxes + pairs.labels[..., None] * extent
        slots, is_kept = nms_indices(apart, settings.nms_iou, min(settings.max_per_img, apart.shape[1]))
        found = pairs.take(slots)
        if settings.vote_iou is not None:
            shares = voted(rows_of(apart, slots), apart, pairs.scores, settings.vote_iou)
            moves = shares[..., None] * (pairs.boxes[:, None] - found.boxes[:, :, None])
            found = found._replace(boxes=found.boxes + moves.sum(2))
        return found._replace(scores=found.scores.where(is_kept, EMPTY))


@MODELS.register_module()
class OverlapHead(BaseProposalHead):
    """Scores cells and queries alike as objectness times a class's probability.

    ``loss`` has the fields of ``OverlapCriterion``, and ``test_cfg`` those of ``ProposalSettings``.
    """

    criterion_type = OverlapCriterion

    def propose(self, cells: Tensor, anchors: Tensor) -> Proposals:
        return super().propose(cells, anchors)._replace(distances=self.objectness(cells))

    @torch.no_grad()
    def proposal_scores(self, proposals: Proposals) -> Tensor:
        objectness = self.objectness.objectness(cast(Tensor, proposals.distances))
        return objectness * proposals.logits.amax(-1).sigmoid()

    def _for_loss(self, distances: Tensor) -> Tensor:
        return -self.objectness.log_objectness(distances)
