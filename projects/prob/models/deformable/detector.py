"""The paper's detector."""

from typing import Any

import torch
from mmdet.models import DeformableDETR
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor

from ...errors import InputError
from ..detector import Maps, OpenWorldDetector, Samples
from ..outputs import DecoderOutputs, Proposals

_UNPADDED = DetDataSample(metainfo={"img_shape": (1, 1), "batch_input_shape": (1, 1)})


def run_transformer(detector: DeformableDETR, maps: Maps, data_samples: Samples | None) -> dict[str, Any]:
    """``forward_transformer`` of MMDetection's Deformable DETR or of a descendant."""
    if (
        detector.as_two_stage
        and (cells := sum(item.shape[2:].numel() for item in maps)) < detector.num_queries
    ):
        raise InputError(
            f"These images give {cells} proposals, and `model.num_queries` is {detector.num_queries}. "
            "Lower it, or use larger images."
        )
    return detector.forward_transformer(maps, data_samples or [_UNPADDED])


def decoder_outputs(head_inputs: dict[str, Any]) -> DecoderOutputs:
    """From what ``run_transformer`` returns."""
    queries, logits = head_inputs["hidden_states"], head_inputs.get("enc_outputs_class")
    proposals = None if logits is None else Proposals(logits, head_inputs["enc_outputs_coord"])
    return DecoderOutputs(queries, head_inputs["references"][: len(queries)], proposals)


@MODELS.register_module()
class PROBDETR(OpenWorldDetector, DeformableDETR):
    """MMDetection's Deformable DETR with a ``PROBHead``, on our own attention.

    It takes the arguments of both bases. The paper sets neither ``with_box_refine`` nor ``as_two_stage``.
    """

    def __new__(cls, **config: Any) -> Any:
        # The stage configs in run folders of format 1 name this type for a ProposalDETR too.
        if cls is PROBDETR and config and "encoder" not in config:
            return MODELS.build({**config, "type": "ProposalDETR"})
        return super().__new__(cls)

    def _init_layers(self) -> None:
        super()._init_layers()
        torch.nn.init.normal_(self.level_embed)  # MMDetection leaves it as uninitialised memory

    def decode(self, maps: Maps, data_samples: Samples | None) -> DecoderOutputs:
        return decoder_outputs(run_transformer(self, maps, data_samples))

    def get_proposal_pos_embed(self, proposals: Tensor) -> Tensor:
        """MMDetection's, (batch, queries, 2 D), which by itself suits only D = 256."""
        return super().get_proposal_pos_embed(proposals, num_pos_feats=self.embed_dims // 2)
