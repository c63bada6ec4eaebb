"""PROB's head for queries that start from proposed boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor

from ..ops.suppression import distinct_first
from .found import EMPTY, Found
from .head import PROBHead, by_layer_name
from .losses import Targets
from .one_to_many import OneToManyCriterion

_MAX_LOG_STEP = 4  # a side changes at most about 50-fold in one step


class Proposals(NamedTuple):
    """What the head says of every cell of the feature maps. Leading dimensions are (batch, cells)."""

    logits: Tensor
    boxes: Tensor
    anchors: Tensor


@MODELS.register_module()
class ProposalHead(PROBHead):
    """A ``PROBHead`` for a ``ProposalDecoder``, trained one-to-many, so its duplicates have to be suppressed.

    Only the decoder's queries reach the Gaussian, not the cells.

    Args:
        test_cfg: Besides ``max_per_img``: ``nms_iou``, above which the weaker box of a class is dropped;
            ``unknown_scale``, a factor on unknown scores that sets their share of the results;
            ``likeness_power``, from 0 to 1, how much they go by likeness to the known classes; and
            ``weigh_unknown``, which is false to score as the paper does.
        config: The other arguments of ``PROBHead``; ``loss`` has the fields of ``OneToManyCriterion``.
    """

    criterion_type = OneToManyCriterion
    criterion: OneToManyCriterion
    initial_box = (0, 0, 0, 0)
    candidates_per_result = 10
    test_keys = (*PROBHead.test_keys, "nms_iou", "unknown_scale", "weigh_unknown", "likeness_power")

    def __init__(self, test_cfg: dict | None = None, **config: Any) -> None:
        super().__init__(test_cfg=test_cfg, **config)
        test_cfg = test_cfg or {}
        self.nms_iou = test_cfg.get("nms_iou", 0.5)
        self.unknown_scale = test_cfg.get("unknown_scale", 1.0)
        self.weigh_unknown = test_cfg.get("weigh_unknown", True)
        self.likeness_power = test_cfg.get("likeness_power", 2 / 3)

    def regress(self, queries: Tensor, references: Tensor) -> Tensor:
        """Steps count in the reference box's own size, so that small and large objects are alike."""
        steps = self.regressor(queries).float()
        centres = references[..., :2] + references[..., 2:] * steps[..., :2] / 2
        sizes = references[..., 2:] * steps[..., 2:].clamp(-_MAX_LOG_STEP, _MAX_LOG_STEP).exp()
        return torch.cat([centres, sizes], dim=-1)

    def propose(self, cells: Tensor, anchors: Tensor) -> Proposals:
        anchors = anchors.expand(cells.shape[0], -1, -1)
        return Proposals(self.classifier(cells).float(), self.regress(cells, anchors), anchors)

    def loss(
        self,
        hidden_states: Tensor,
        references: Sequence[Tensor],
        batch_data_samples: list[DetDataSample],
        **earlier_stages: Any,
    ) -> dict[str, Tensor]:
        """As in ``PROBHead``, with the proposals' losses as ``dense.name``."""
        logits, boxes, distances = self(hidden_states, references)
        targets = self.training_targets(batch_data_samples)
        crowds = self._crowds(batch_data_samples)
        cell_logits, cell_boxes, anchors = (item[None] for item in earlier_stages["proposals"])
        with torch.autocast(hidden_states.device.type, enabled=False):
            decoded = self.criterion.losses(
                logits, boxes, torch.stack(list(references)), targets, distances, crowds
            )
            dense = self.criterion.losses(cell_logits, cell_boxes, anchors, targets, crowds=crowds)
        return {**by_layer_name(decoded), **{f"dense.{name}": value[0] for name, value in dense.items()}}

    def _crowds(self, samples: list[DetDataSample]) -> Targets | None:
        regions = [sample.get("ignored_instances") for sample in samples]
        return self._targets(regions, samples, original=False) if any(regions) else None

    def rescored(self, scores: Tensor) -> Tensor:
        """Class scores (..., K + 1), with the unknown one weighed by the others.

        The clusters that train it include sky and ground. An object also looks a little like the known
        classes, and yet much like none of them.
        """
        known, unknown = scores[..., :-1], scores[..., -1:]
        if self.weigh_unknown:
            likeness, best = known.sum(-1, keepdim=True), known.amax(-1, keepdim=True)
            unknown = unknown ** (1 - self.likeness_power) * likeness**self.likeness_power * (1 - best) ** 2
        return torch.cat([known, unknown], dim=-1)

    def final_scores(self, scores: Tensor) -> Tensor:
        scores = self.rescored(scores)
        return torch.cat([scores[..., :-1], (self.unknown_scale * scores[..., -1:]).clamp(max=1)], dim=-1)

    def find(self, hidden_states: Tensor, references: Sequence[Tensor], **earlier_stages: Any) -> Found:
        found = super().find(hidden_states, references)
        # Each class's boxes move to a place of their own, where they meet no others.
        extent = found.boxes.amax((1, 2), keepdim=True) - found.boxes.amin((1, 2), keepdim=True)
        apart = found.boxes + found.labels[..., None] * extent
        places, distinct = distinct_first(apart, self.nms_iou, min(self.max_per_img, apart.shape[1]))
        found = found.take(places)
        return found._replace(scores=found.scores.where(distinct, EMPTY))
