"""A detector that was taught more classes, and cannot have forgotten the earlier ones."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor, nn

from .appearance import Looks
from .detector import PROBDETR
from .found import EMPTY, Found
from .proposal_head import ProposalHead

_SAME_OBJECT = 0.5  # the share of an unknown box that lies in a taught one
USUAL_THRESHOLD = 0.25  # for a taught class
_RESERVED = 5  # places in the results


def _best(found: Found, merits: Tensor, most: int | None = None) -> Found:
    return found.take(merits.argsort(descending=True)[:, :most])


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

    def find(self, features: tuple[Tensor, ...], data_samples: list[DetDataSample] | None = None) -> Found:
        self.earlier.precision = self.precision
        earlier, taught = self.earlier.find(features, data_samples), super().find(features, data_samples)
        fits = self.looks.fit(features[-1], taught.boxes)
        scores = taught.scores * fits.gather(2, taught.labels[..., None] - self._earlier_unknown)[..., 0]
        taught = taught._replace(scores=scores.sqrt().where(taught.scores != EMPTY, EMPTY))
        return self._joined(earlier, _best(taught, taught.scores))

    def _joined(self, earlier: Found, taught: Found) -> Found:
        is_unknown = (earlier.labels == self._earlier_unknown) & (earlier.scores != EMPTY)
        # As in the head's own unknown score, what looks much like a known class is not unknown.
        within = bbox_overlaps(earlier.boxes, taught.boxes, "iof", eps=1e-12) > _SAME_OBJECT
        claims = within * (taught.scores * (taught.scores >= USUAL_THRESHOLD))[:, None]
        earlier = earlier._replace(
            scores=earlier.scores * torch.where(is_unknown, (1 - claims.amax(2)) ** 2, 1),
            labels=earlier.labels.masked_fill(is_unknown, self._unknown),
        )
        joined = Found(*(torch.cat(columns, 1) for columns in zip(taught, earlier, strict=True)))
        # Two heads' weak scores do not compare, and weak unknowns would crowd out every weak taught box.
        places = torch.arange(joined.scores.shape[1], device=joined.scores.device)
        reserved = (places < _RESERVED) & (joined.scores != EMPTY)
        wanted = _best(joined, joined.scores + reserved, self.bbox_head.max_per_img)
        return _best(wanted, wanted.scores)
