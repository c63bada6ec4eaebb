"""The detector of the default model."""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from ...classes import TaskClasses
from ...errors import InputError
from ..class_rows import with_classes
from ..detector import Maps, OpenWorldDetector, Samples
from ..outputs import DecoderOutputs
from .decoder import ProposalDecoder
from .head import BaseProposalHead


@MODELS.register_module()
class ProposalDETR(OpenWorldDetector):
    """A detector with no encoder. Every cell of the neck's maps proposes a box, and the best become queries.

    It takes images of one size, unpadded.

    Args:
        decoder: The config of a ``ProposalDecoder``.
        bbox_head: The config of a ``ProposalHead`` or an ``OverlapHead``.
        num_queries: How many proposals the decoder refines.
        config: ``backbone``, ``neck``, ``train_cfg``, ``test_cfg``, and those of ``OpenWorldDetector``.
    """

    bbox_head: BaseProposalHead

    def _init_architecture(  # type: ignore[override]
        self,
        backbone: dict,
        decoder: dict,
        bbox_head: dict,
        neck: dict | None = None,
        num_queries: int = 100,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        **config: Any,
    ) -> None:
        super()._init_architecture(**config)
        self.num_queries, self.train_cfg, self.test_cfg = num_queries, train_cfg, test_cfg
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else None
        self.bbox_head = MODELS.build({**bbox_head, "train_cfg": train_cfg, "test_cfg": test_cfg})
        self.decoder: ProposalDecoder = MODELS.build(decoder)

    def decode(self, maps: Maps, data_samples: Samples | None) -> DecoderOutputs:
        if any(tuple(item.img_shape) != tuple(item.batch_input_shape) for item in data_samples or []):
            raise InputError("This model takes no padded images. Resize them all to one size.")
        cells = self.decoder.cells(maps)
        proposals = self.bbox_head.propose(cells.features, cells.anchors)
        scores, boxes = self.bbox_head.proposal_scores(proposals), proposals.boxes.detach()
        decoded = self.decoder(cells, scores, boxes, self.num_queries, self.bbox_head.refine)
        return decoded._replace(proposals=proposals)

    def trainable_config(self) -> dict:
        """The config of the detector that fine-tuning a stored model trains."""
        return self.cfg.to_dict()["model"]

    def trainable_state(self, classes: TaskClasses) -> dict[str, Tensor]:
        """That detector's first weights, for other ``classes``."""
        return with_classes(self.state_dict(), classes, self.class_row_keys)
