"""PROB's head on Deformable DETR and its descendants."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from mmdet.models.layers import inverse_sigmoid
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import NoEffectError
from ..class_rows import PRIOR_LOGIT
from ..head import OpenWorldHead, box_regressor, by_layer_name, start_regressor_at
from ..losses.matching import denoising_matches
from ..losses.set_loss import SetCriterion
from ..losses.targets import Matches, Targets
from ..outputs import Denoising, ForwardPass, Proposals
from ..training_step import TrainingStep

_SMALL_BOX = (0, 0, -2, -2)  # around a reference point, which has no size of its own
# Proposals crowd on the known objects. As positives for unknown, those duplicates would outrank real ones.
_TWO_STAGE_DUPLICATE_IOU = 0.5
# With one, and no refinement to move the boxes, about half of the demo's unknown objects get no query.
_UNREFINED_PROPOSALS_PER_OBJECT = 3


def _moved(references: Tensor, steps: Tensor) -> Tensor:
    """Boxes, (..., 4), from points or boxes and steps that count in logits."""
    logits = nn.functional.pad(inverse_sigmoid(references.float()), (0, 4 - references.shape[-1]))
    return (steps + logits).sigmoid()


@MODELS.register_module()
class PROBHead(OpenWorldHead):
    """The paper's head: each object trains one query, and the other queries are positives for unknown.

    The detector fills in the first three arguments, as in MMDetection.

    Args:
        share_pred_layer: False, with box refinement, to give each decoder layer a regressor of its own.
        num_pred_layer: The number of decoder layers, and one more if there are two stages.
        as_two_stage: Whether the encoder proposes boxes. They have no class, so any object can be one.
        proposals_per_object: How many of them an object trains. By default 1 with box refinement, else 3.
        config: The arguments of ``OpenWorldHead``; ``loss`` has the fields of ``SetCriterion``.
    """

    criterion_type = SetCriterion
    criterion: SetCriterion

    def __init__(
        self,
        share_pred_layer: bool = True,
        num_pred_layer: int = 6,
        as_two_stage: bool = False,
        proposals_per_object: int | None = None,
        **config: Any,
    ) -> None:
        if as_two_stage:
            config["loss"] = {"duplicate_iou": _TWO_STAGE_DUPLICATE_IOU, **(config.get("loss") or {})}
        elif proposals_per_object is not None:
            raise NoEffectError("`proposals_per_object` would have no effect without `model.as_two_stage`.")
        super().__init__(**config)
        self.num_layers, self.as_two_stage = num_pred_layer - as_two_stage, as_two_stage
        self.num_classes, width = self.classifier.out_features, self.classifier.in_features
        earlier_layers = 0 if share_pred_layer else self.num_layers - 1
        self.earlier_regressors = nn.ModuleList(box_regressor(width) for _ in range(earlier_layers))
        if as_two_stage:
            self.proposal_classifier, self.proposal_regressor = nn.Linear(width, 1), box_regressor(width)
        usual = _UNREFINED_PROPOSALS_PER_OBJECT if share_pred_layer else 1
        self.proposals_per_object = proposals_per_object or usual

    @property
    def cls_branches(self) -> Sequence[nn.Module]:
        """As MMDetection's detectors read them: one for each decoder layer, and then the proposals'."""
        return [self.classifier] * self.num_layers + ([self.proposal_classifier] if self.as_two_stage else [])

    @property
    def reg_branches(self) -> list[nn.Module]:
        """The same for the regressors."""
        earlier = list(self.earlier_regressors) or [self.regressor] * (self.num_layers - 1)
        return [*earlier, self.regressor, *([self.proposal_regressor] if self.as_two_stage else [])]

    def init_weights(self) -> None:
        """Every class starts unlikely. A box starts on its reference, and is small if that is a point."""
        super().init_weights()
        for regressor in self.reg_branches:
            start_regressor_at(regressor)
        if self.as_two_stage:
            nn.init.constant_(self.proposal_classifier.bias, PRIOR_LOGIT)
        else:
            start_regressor_at(self.reg_branches[0], _SMALL_BOX)

    def regress(self, queries: Tensor, references: Sequence[Tensor]) -> Tensor:
        if not self.earlier_regressors:
            return _moved(torch.stack(list(references)), self.regressor(queries))
        regressors = self.reg_branches[self.num_layers - len(queries) : self.num_layers]
        layers = zip(references, regressors, queries, strict=True)
        return torch.stack([_moved(start, regressor(layer)) for start, regressor, layer in layers])

    def match(self, current: ForwardPass, targets: Targets) -> Matches:
        return self.criterion.match(current.outputs.logits, current.outputs.boxes, targets)

    def loss(self, step: TrainingStep) -> dict[str, Tensor]:
        """The proposals' losses are named ``enc.name``, and those of DINO's denoising ``dn.name``."""
        (logits, boxes, distances), decoded = step.current.outputs, step.current.decoded
        losses = by_layer_name(
            self.criterion.losses(logits, boxes, step.targets, step.matches, distances, step.unknown_queries)
        )
        if decoded.proposals:
            losses |= by_layer_name(self._proposal_losses(decoded.proposals, step.targets), "enc.")
        if decoded.denoising:
            losses |= by_layer_name(self._denoising_losses(decoded.denoising, step.targets), "dn.")
        return losses

    def _proposal_losses(self, proposals: Proposals, targets: Targets) -> dict[str, Tensor]:
        criterion = replace(self.criterion, classes=None)
        logits, boxes = proposals.logits[None].float(), proposals.boxes[None].float()
        targets = targets.repeated(self.proposals_per_object)
        targets = targets._replace(labels=torch.zeros_like(targets.labels))
        return criterion.losses(logits, boxes, targets, criterion.match(logits, boxes, targets))

    def _denoising_losses(self, denoising: Denoising, targets: Targets) -> dict[str, Tensor]:
        """These queries are made from the labels, so they reach neither the Gaussian nor unknown."""
        queries = denoising.queries.float()
        logits, boxes = self.classifier(queries), self.regress(queries, denoising.references)
        matches = denoising_matches(targets, len(queries), denoising.groups)
        losses = replace(self.criterion, unmatched_as_unknown=False).losses(logits, boxes, targets, matches)
        return {name: value / denoising.groups for name, value in losses.items()}
