"""PROB on DINO (Zhang et al., 2023), the detector."""

from typing import Any

import torch
from mmdet.models import DINO
from mmdet.models.layers import MLP
from mmdet.registry import MODELS

from ..class_rows import CLASSIFIER_KEYS
from ..detector import Maps, OpenWorldDetector, Samples
from ..outputs import DecoderOutputs, Denoising
from .detector import decoder_outputs, run_transformer

_BOX_ENCODING = 512  # the width of the sines and cosines that MMDetection's decoder makes of a box


@MODELS.register_module()
class PROBDINO(OpenWorldDetector, DINO):
    """MMDetection's DINO with a ``PROBHead``, on our own attention. It takes the arguments of both bases."""

    class_row_keys = (*CLASSIFIER_KEYS, "dn_query_generator.label_embedding.weight")

    def _init_architecture(self, **config: Any) -> None:
        super()._init_architecture(**{"with_box_refine": True, "as_two_stage": True, "dn_cfg": {}, **config})

    def _init_layers(self) -> None:
        super()._init_layers()
        torch.nn.init.normal_(self.level_embed)  # MMDetection leaves it as uninitialised memory
        self.decoder.ref_point_head = MLP(_BOX_ENCODING, self.embed_dims, self.embed_dims, 2)  # for any D

    def decode(self, maps: Maps, data_samples: Samples | None) -> DecoderOutputs:
        head_inputs = run_transformer(self, maps, data_samples)
        decoded = decoder_outputs(head_inputs)
        if not (noise := head_inputs.get("dn_meta")):
            return decoded
        count, queries, references = noise["num_denoising_queries"], decoded.queries, decoded.references
        return decoded._replace(
            queries=queries[:, :, count:],
            references=[item[:, count:] for item in references],
            denoising=Denoising(
                queries[:, :, :count], [item[:, :count] for item in references], noise["num_denoising_groups"]
            ),
        )
