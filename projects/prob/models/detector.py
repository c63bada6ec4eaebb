"""PROB's detector: Deformable DETR with an open-world head."""

import zlib
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from mmcv.cnn.bricks import DropPath
from mmdet.models import DeformableDETR, DetectionTransformer
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..errors import InputError
from .acceleration import accelerate
from .feature_cache import FeatureCache
from .found import Found
from .head import PRIOR_LOGIT, PROBHead, decode_class_names, encode_class_names
from .losses import require_finite
from .precision import autocast

CLASS_NAMES_KEY = "bbox_head._extra_state"
CLASSIFIER_KEYS = ("bbox_head.classifier.weight", "bbox_head.classifier.bias")
_UNPADDED = DetDataSample(metainfo={"img_shape": (1, 1), "batch_input_shape": (1, 1)})


def _untrained_row(name: str, width: int) -> Tensor:
    """Drawn as ``nn.Linear`` draws it, but seeded by the class's name.

    Under the run's own seed, the first new class would get the very row that unknown started from.
    """
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    return torch.empty(width).uniform_(-1, 1, generator=generator) / width**0.5


def with_classes(state: dict[str, Tensor], classes: Sequence[str]) -> dict[str, Tensor]:
    """The weights for other classes. Classifier rows move by name, and a new class gets an untrained one."""
    weight_key, bias_key = CLASSIFIER_KEYS
    weight, bias = state[weight_key], state[bias_key]
    trained = dict(
        zip(decode_class_names(state[CLASS_NAMES_KEY]), zip(weight, bias, strict=True), strict=True)
    )
    untrained_bias = bias.new_tensor(PRIOR_LOGIT)
    rows = [
        trained.get(name) or (_untrained_row(name, weight.shape[1]).to(weight), untrained_bias)
        for name in classes
    ]
    weight, bias = map(torch.stack, zip(*rows, strict=True))
    return {**state, weight_key: weight, bias_key: bias, CLASS_NAMES_KEY: encode_class_names(classes)}


@MODELS.register_module()
class PROBDETR(DeformableDETR):
    """Deformable DETR with a ``PROBHead``, on our own attention.

    With an ``encoder`` it is the paper's one-stage model. Without one, ``decoder`` is the config of a
    ``ProposalDecoder``, which reads the neck's maps directly and takes images of one size, unpadded.

    Args:
        num_feature_levels: The number of maps that the neck gives the encoder.
        precision: ``float32``, ``bfloat16``, or ``auto`` for bfloat16 on a CPU that has instructions for it.
        config: The arguments of ``DetectionTransformer``.
    """

    bbox_head: PROBHead
    with_box_refine = False
    as_two_stage = False

    def __init__(self, num_feature_levels: int = 4, precision: str = "float32", **config: Any) -> None:
        self.num_feature_levels, self.precision = num_feature_levels, precision
        self.feature_cache: FeatureCache | None = None
        # DeformableDETR's own constructor only configures the two options above. The copy is because
        # MMDetection's constructors write into their configs.
        DetectionTransformer.__init__(self, **deepcopy(config))
        accelerate(self)

    def _init_layers(self) -> None:
        if self.encoder is None:
            self.decoder: Any = MODELS.build(self.decoder)
            return
        super()._init_layers()
        torch.nn.init.normal_(self.level_embed)  # MMDetection leaves it as uninitialised memory

    def init_weights(self) -> None:
        (DetectionTransformer if self.encoder is None else DeformableDETR).init_weights(self)

    def has_frozen_backbone(self) -> bool:
        """Whether training leaves the backbone as it is, and gets the same features from it as testing."""
        was_training = self.backbone.training
        varying = (nn.modules.batchnorm._BatchNorm, nn.Dropout, DropPath)
        self.backbone.train()
        varies = any(module.training and isinstance(module, varying) for module in self.backbone.modules())
        learns = any(parameter.requires_grad for parameter in self.backbone.parameters())
        self.backbone.train(was_training)
        return not (varies or learns)

    def backbone_features(self, inputs: Tensor) -> tuple[Tensor, ...]:
        with autocast(self.precision, inputs.device):
            return (self.feature_cache or self.backbone)(inputs)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return self._through_neck(self.backbone_features(batch_inputs))

    def _through_neck(self, features: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        with autocast(self.precision, features[0].device):
            return self.neck(features) if self.with_neck else features

    def forward_transformer(
        self, img_feats: tuple[Tensor, ...], batch_data_samples: list[DetDataSample] | None = None
    ) -> dict[str, Any]:
        with autocast(self.precision, img_feats[0].device):
            if self.encoder is not None:
                return super().forward_transformer(img_feats, batch_data_samples or [_UNPADDED])
            if any(
                tuple(item.img_shape) != tuple(item.batch_input_shape) for item in batch_data_samples or []
            ):
                raise InputError("This model takes no padded images. Resize them all to one size.")
            return self.decoder(img_feats, self.bbox_head, self.num_queries)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Tensor]:
        try:
            losses = super().loss(batch_inputs, batch_data_samples)
            require_finite(torch.stack(list(losses.values())))
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            images = ", ".join(str(sample.get("img_path", "an image")) for sample in batch_data_samples)
            raise FloatingPointError(
                f"The loss is not finite on {images}. Check their boxes, or lower the learning rate."
            ) from error
        return losses

    def find(self, features: tuple[Tensor, ...], data_samples: list[DetDataSample] | None = None) -> Found:
        """The results for ``backbone_features``. Images that are not padded need no ``data_samples``."""
        return self.bbox_head.find(**self.forward_transformer(self._through_neck(features), data_samples))

    def predict_from_features(
        self, features: tuple[Tensor, ...], data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        """Models on one frozen backbone can share its features."""
        return self.find(features, data_samples).instances(data_samples, rescale)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        found = self.predict_from_features(self.backbone_features(batch_inputs), batch_data_samples, rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)

    def pre_decoder(self, *args: Any, **kwargs: Any) -> tuple[dict, dict]:
        decoder_inputs, _ = super().pre_decoder(*args, **kwargs)
        return decoder_inputs, {}  # the head takes no encoder proposals

    @torch.no_grad()
    def score_objects(
        self, inputs: Tensor, data_samples: list[DetDataSample], objects: list[InstanceData]
    ) -> Tensor:
        """The objectness of labelled objects; see ``PROBHead.score_objects``."""
        head_inputs = self.forward_transformer(self.extract_feat(inputs), data_samples)
        return self.bbox_head.score_objects(**head_inputs, batch_data_samples=data_samples, objects=objects)

    def grown_state(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """An earlier task's weights, fitted to this model.

        Weights with a class that this model lacks come back unchanged, and loading them fails.
        """
        if CLASS_NAMES_KEY not in state:
            return state
        classes, earlier = self.bbox_head.classes, decode_class_names(state[CLASS_NAMES_KEY])
        return with_classes(state, classes) if set(earlier) <= set(classes) else state

    def misfits(self, state: dict[str, Tensor]) -> list[str]:
        """The tensors that only one of ``state`` and this model has, or else those whose shapes differ."""
        own = self.state_dict()
        return sorted(own.keys() ^ state.keys()) or [key for key in own if own[key].shape != state[key].shape]

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # MMEngine only logs a mismatch, and would go on with a half-random model.
        self._check_fit({key.removeprefix(prefix): value for key, value in state_dict.items()})
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _check_fit(self, state: dict[str, Tensor]) -> None:
        if not self.state_dict().keys() & state.keys():
            raise InputError(
                "None of the checkpoint's weights belong to this model. "
                "If it is from the authors' release, run `prob zoo convert` on it first."
            )
        if CLASS_NAMES_KEY not in state:
            return  # another detector's weights, as a start for training
        classes = decode_class_names(state[CLASS_NAMES_KEY])
        if classes != list(self.bbox_head.classes):
            raise InputError(
                f"The checkpoint's classes are {classes[:-1]}, but the config's are "
                f"{list(self.bbox_head.classes[:-1])}. Use the config of the checkpoint's own task."
            )
        if misfits := self.misfits(state):
            raise InputError(
                f"The checkpoint is of another architecture than the config: {len(misfits)} tensors "
                f"differ, such as {misfits[:3]}. Use the checkpoint's own config."
            )
