"""A detector that was taught more classes, and cannot have forgotten the earlier ones."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor, nn

from .appearance import Looks
from .detector import PROBDETR
from .head import box_scale
from .proposal_head import ProposalHead

_SAME_OBJECT = 0.5  # the share of an unknown box that lies in a taught one
USUAL_THRESHOLD = 0.25  # for a taught class
_RESERVED = 5  # places in the results


def _best_first(found: InstanceData) -> InstanceData:
    return found[found.scores.argsort(descending=True, stable=True)]


@MODELS.register_module()
class TaughtDETR(PROBDETR):
    """Two detectors on one frozen backbone.

    The earlier one is frozen too, and still answers for its classes and for unknown. The other, which is this
    ``PROBDETR`` itself, answers for the classes taught since, and its scores are weighed by their ``Looks``.

    Args:
        earlier: The config of the earlier detector, without its backbone.
    """

    bbox_head: ProposalHead

    def __init__(self, earlier: dict, **config: Any) -> None:
        super().__init__(**config)
        self.earlier: PROBDETR = MODELS.build({**earlier, "backbone": {"type": nn.Identity}})
        self.earlier.requires_grad_(False).eval()
        self._earlier_unknown, self._unknown = (len(m.bbox_head.classes) - 1 for m in (self.earlier, self))
        self.bbox_head.silent_labels = [*range(self._earlier_unknown), self._unknown]
        self.looks = Looks(len(self.taught_classes), config["neck"]["in_channels"][-1])

    @property
    def taught_classes(self) -> tuple[str, ...]:
        return self.bbox_head.classes[self._earlier_unknown : self._unknown]

    def train(self, mode: bool = True) -> "TaughtDETR":
        super().train(mode)
        self.earlier.eval()
        return self

    def predict_from_features(
        self, features: tuple[Tensor, ...], data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        self.earlier.precision = self.precision
        earlier = self.earlier.predict_from_features(features, data_samples, rescale)
        taught = super().predict_from_features(features, data_samples, rescale)
        for found, feature_map, sample in zip(taught, features[-1], data_samples, strict=True):
            fits = self.looks.fit(
                feature_map, found.bboxes / found.bboxes.new_tensor(box_scale(sample, rescale))
            )
            found.scores = (
                found.scores * fits.gather(1, found.labels[:, None] - self._earlier_unknown)[:, 0]
            ).sqrt()
        return list(map(self._joined, earlier, taught))

    def _joined(self, earlier: InstanceData, taught: InstanceData) -> InstanceData:
        is_unknown = earlier.labels == self._earlier_unknown
        # As in the head's own unknown score, what looks much like a known class is not unknown.
        within = bbox_overlaps(earlier.bboxes, taught.bboxes, "iof") > _SAME_OBJECT
        claims = (within & (taught.scores >= USUAL_THRESHOLD)) * taught.scores
        earlier.scores = earlier.scores * torch.where(is_unknown, (1 - claims.amax(1)) ** 2, 1)
        earlier.labels = earlier.labels.masked_fill(is_unknown, self._unknown)
        joined = InstanceData.cat([_best_first(taught), earlier])
        places = torch.arange(len(joined), device=joined.scores.device)
        # Two heads' weak scores do not compare, and weak unknowns would crowd out every weak taught box.
        wanted = (joined.scores + (places < _RESERVED)).argsort(descending=True, stable=True)
        return _best_first(joined[wanted[: self.bbox_head.max_per_img]])
