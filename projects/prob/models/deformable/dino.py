"""PROB on DINO (Zhang et al., 2023), the detector."""

import torch
from mmdet.models import DINO
from mmdet.models.layers import MLP
from mmdet.registry import MODELS

from ..class_rows import CLASSIFIER_KEYS
from ..detector import Maps, OpenWorldDetector, Samples
from ..outputs import DecoderOutputs, Denoising
from .detector import UNPADDED, decoder_outputs

_BOX_ENCODING = 512  # the width of the sines and cosines that MMDetection's decoder makes of a box


@MODELS.register_module()
class PROBDINO(OpenWorldDetector, DINO):
    """MMDetection's DINO with a ``PROBHead``, on our own attention. It takes the arguments of both bases."""

    class_row_keys = (*CLASSIFIER_KEYS, "dn_query_generator.label_embedding.weight")

    def _init_layers(self) -> None:
        super()._init_layers()
        torch.nn.init.normal_(self.level_embed)  # MMDetection leaves it as uninitialised memory
        self.decoder.ref_point_head = MLP(_BOX_ENCODING, self.embed_dims, self.embed_dims, 2)  # for any D

    def decode(self, maps: Maps, data_samples: Samples | None) -> DecoderOutputs:
        head_inputs = self.forward_transformer(maps, data_samples or [UNPADDED])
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
