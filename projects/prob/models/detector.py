"""What every open-world detector shares, whatever turns its feature maps into queries."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from mmcv.cnn.bricks import DropPath
from mmdet.models import BaseDetector
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..classes import TaskClasses
from ..errors import InputError
from .class_rows import CLASS_NAMES_KEY, CLASSIFIER_KEYS, stored_classes, with_classes
from .fast.acceleration import accelerate
from .feature_cache import FeatureCache
from .head import OpenWorldHead
from .losses.targets import require_finite
from .outputs import DecoderOutputs, ForwardPass, QueryOutputs
from .precision import autocast
from .predictions import BatchPredictions
from .settings import InferenceSettings
from .training_step import TrainingStep

Maps = tuple[Tensor, ...]  # each (batch, channels, rows, columns)
Samples = list[DetDataSample]
_EXTRA_LOSSES = "extra_losses."


class OpenWorldDetector(BaseDetector):
    """A backbone, a neck, a transformer and an ``OpenWorldHead``. A subclass implements ``decode``.

    To put it on one of MMDetection's detectors, list it first among the bases, as ``PROBDETR`` does.

    Args:
        precision: ``float32``, ``bfloat16``, or ``auto`` for bfloat16 on a CPU that has instructions for it.
        extra_losses: Configs of modules that take a ``TrainingStep``, and return a dict of losses.
        config: The arguments of the architecture. ``train_cfg.query_labeller`` is the config of a callable
            that takes a ``TrainingStep``, and returns its ``unknown_queries``.
    """

    bbox_head: OpenWorldHead
    class_row_keys: tuple[str, ...] = CLASSIFIER_KEYS  # the weights that have a row for each class

    def __init__(self, precision: str = "float32", extra_losses: Sequence[dict] = (), **config: Any) -> None:
        self._init_architecture(**deepcopy(config))  # MMDetection's constructors write into their configs
        self.precision = precision
        self.feature_cache: FeatureCache | None = None
        self.extra_losses = nn.ModuleList(map(MODELS.build, extra_losses))
        labeller = (config.get("train_cfg") or {}).get("query_labeller")
        self.query_labeller = TASK_UTILS.build(labeller) if labeller else None
        self._previous: tuple[OpenWorldDetector, bool] | None = None
        accelerate(self)

    def _init_architecture(self, **config: Any) -> None:
        super().__init__(**config)

    @abstractmethod
    def decode(self, maps: Maps, data_samples: Samples | None) -> DecoderOutputs:
        """The queries for the neck's ``maps``. Images that are not padded may have no ``data_samples``."""

    @property
    def classes(self) -> TaskClasses:
        """The known classes, and the label of each."""
        return self.bbox_head.classes

    @property
    def thresholds(self) -> np.ndarray:
        """For each label, the score from which ``Detector`` shows a box."""
        return InferenceSettings.of(self.test_cfg).thresholds(self.classes)

    def has_frozen_backbone(self) -> bool:
        """Whether training leaves the backbone as it is, and gets the same features from it as testing."""
        was_training = self.backbone.training
        varying = (nn.modules.batchnorm._BatchNorm, nn.Dropout, DropPath)
        self.backbone.train()
        varies = any(module.training and isinstance(module, varying) for module in self.backbone.modules())
        learns = any(parameter.requires_grad for parameter in self.backbone.parameters())
        self.backbone.train(was_training)
        return not (varies or learns)

    def backbone_features(self, inputs: Tensor) -> Maps:
        """The backbone's maps for normalised images, (batch, 3, height, width), through any cache."""
        with autocast(self.precision, inputs.device):
            return (self.feature_cache or self.backbone)(inputs)

    def extract_feat(self, batch_inputs: Tensor) -> Maps:
        """The neck's maps."""
        return self._through_neck(self.backbone_features(batch_inputs))

    def _through_neck(self, features: Maps) -> Maps:
        with autocast(self.precision, features[0].device):
            return self.neck(features) if self.with_neck else features

    def _decoded(self, features: Maps, data_samples: Samples | None) -> DecoderOutputs:
        maps = self._through_neck(features)
        with autocast(self.precision, maps[0].device):
            return self.decode(maps, data_samples)

    def forward_pass(self, features: Maps, data_samples: Samples | None = None) -> ForwardPass:
        """Every decoder layer's outputs, for ``backbone_features``."""
        decoded = self._decoded(features, data_samples)
        return ForwardPass(features, decoded, self.bbox_head(decoded))

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Samples | None = None) -> QueryOutputs:
        return self.forward_pass(self.backbone_features(batch_inputs), batch_data_samples).outputs

    def loss(self, batch_inputs: Tensor, batch_data_samples: Samples) -> dict[str, Tensor]:
        """Each weighted loss by its name in the log, as a float32 scalar."""
        try:
            current = self.forward_pass(self.backbone_features(batch_inputs), batch_data_samples)
            with torch.autocast(batch_inputs.device.type, enabled=False):
                losses = self._losses(batch_inputs, batch_data_samples, current)
            require_finite(torch.stack(list(losses.values())))
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            images = ", ".join(str(sample.get("img_path", "an image")) for sample in batch_data_samples)
            raise FloatingPointError(
                f"The loss is not finite on {images}. Check their boxes, or lower the learning rate."
            ) from error
        return losses

    def _losses(self, inputs: Tensor, samples: Samples, current: ForwardPass) -> dict[str, Tensor]:
        targets = self.bbox_head.targets([sample.gt_instances for sample in samples], samples)
        step = TrainingStep(
            inputs, samples, self.classes, current, targets, self.bbox_head.match(current, targets)
        )
        if self._previous:
            step.run_previous = partial(_run_previous, *self._previous, inputs, samples, current.features)
        if self.query_labeller:
            with torch.no_grad():
                step.unknown_queries = self.query_labeller(step).float()
        losses = self.bbox_head.loss(step)
        for extra in self.extra_losses:
            added = extra(step)
            if clashes := [name for name in added if name in losses or "loss" not in name]:
                raise InputError(
                    f"{type(extra).__name__} returns {clashes}. Each loss needs a name of its own, and "
                    "MMEngine trains only on names that contain `loss`."
                )
            losses |= added
        return losses

    def set_previous_model(self, model: "OpenWorldDetector") -> None:
        """Give it to ``TrainingStep.previous``. It is no submodule, so it is neither trained nor saved."""
        self._previous = (model.eval(), self.shares_features_with(model))

    def shares_features_with(self, model: "OpenWorldDetector") -> bool:
        """Whether both have one and the same frozen backbone."""
        ours, theirs = self.backbone.state_dict(), model.backbone.state_dict()
        return (
            self.has_frozen_backbone()
            and repr(self.backbone) == repr(model.backbone)
            and all(weights.equal(theirs[key]) for key, weights in ours.items())
        )

    def predict_batch(self, features: Maps, data_samples: Samples | None = None) -> BatchPredictions:
        """The best boxes for ``backbone_features``, as tensors of a fixed size."""
        return self.bbox_head.predict(self._decoded(features, data_samples))

    def predict_from_features(
        self, features: Maps, data_samples: Samples, rescale: bool = True
    ) -> list[InstanceData]:
        """Each image's ``pred_instances``. Models on one frozen backbone can share its features."""
        return self.predict_batch(features, data_samples).instances(data_samples, rescale)

    def predict(self, batch_inputs: Tensor, batch_data_samples: Samples, rescale: bool = True) -> Samples:
        """The samples, with ``bboxes``, ``scores``, ``labels`` and ``objectness`` in ``pred_instances``."""
        found = self.predict_from_features(self.backbone_features(batch_inputs), batch_data_samples, rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)

    @torch.no_grad()
    def score_objects(
        self, inputs: Tensor, data_samples: Samples, objects: list[InstanceData]
    ) -> list[InstanceData]:
        """Describe labelled objects by the query that is matched to each. Exemplars are chosen by this.

        Args:
            inputs: Normalised images, (batch, 3, height, width).
            objects: For each image, ``bboxes`` in its original pixels and ``labels``.

        Returns:
            For each image, the objects that got a query: their ``rows`` in ``objects``, (n,), their
            ``objectness``, (n,), and their ``embeddings``, (n, D).
        """
        targets = self.bbox_head.targets(objects, data_samples, original=True)
        return self.bbox_head.score_objects(
            self._decoded(self.backbone_features(inputs), data_samples), targets
        )

    def grown_state(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """An earlier stage's weights, fitted to this model's classes and extra losses.

        Weights with a class that this model lacks come back unchanged, and loading them fails.
        """
        if CLASS_NAMES_KEY not in state or not set(stored_classes(state).known) <= set(self.classes.known):
            return state
        own = self.extra_losses.state_dict(prefix=_EXTRA_LOSSES)
        fitting = {
            key: weights
            for key, weights in state.items()
            if not key.startswith(_EXTRA_LOSSES) or (key in own and own[key].shape == weights.shape)
        }
        return with_classes(own | fitting, self.classes, self.class_row_keys)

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
        if (known := stored_classes(state).known) != self.classes.known:
            raise InputError(
                f"The checkpoint's classes are {list(known)}, but the config's are "
                f"{list(self.classes.known)}. Use the config of the checkpoint's own task."
            )
        if misfits := self.misfits(state):
            raise InputError(
                f"The checkpoint is of another architecture than the config: {len(misfits)} tensors "
                f"differ, such as {misfits[:3]}. Use the checkpoint's own config."
            )


@torch.no_grad()
def _run_previous(
    model: OpenWorldDetector, shares_features: bool, inputs: Tensor, samples: Samples, features: Maps
) -> ForwardPass:
    return model.forward_pass(features if shares_features else model.backbone_features(inputs), samples)
