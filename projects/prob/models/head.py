"""The class, box and objectness heads on a decoder's queries."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh, get_box_tensor
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..classes import TaskClasses
from ..errors import InputError
from .class_rows import PRIOR_LOGIT, encode_classes
from .losses.criterion import Criterion, CustomParts
from .losses.targets import Matches, Targets
from .objectness import ProbObjectnessHead
from .outputs import DecoderOutputs, ForwardPass, QueryOutputs
from .predictions import EMPTY, BatchPredictions, box_scale, rows_of
from .settings import InferenceSettings
from .training_step import TrainingStep


def box_regressor(width: int) -> nn.Sequential:
    """DETR's three layers, from (..., ``width``) to (..., 4)."""
    return nn.Sequential(
        nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4)
    )


@torch.no_grad()
def start_regressor_at(regressor: Any, step: Sequence[float] = (0, 0, 0, 0)) -> None:
    """Until it is trained, a ``box_regressor`` then gives ``step`` for any query."""
    regressor[-1].weight.zero_()
    regressor[-1].bias.copy_(torch.tensor(step))


def by_layer_name(losses: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """From (layers,) to scalars: the last layer's loss as ``name``, and layer i's as ``di.name``."""
    return {
        prefix + (name if layer == len(by_layer) - 1 else f"d{layer}.{name}"): value
        for name, by_layer in losses.items()
        for layer, value in enumerate(by_layer)
    }


class OpenWorldHead(BaseModule):
    """Scores a class as ``objectness * sigmoid(logit)``, with ``unknown`` as one more class.

    All decoder layers share the classifier and the Gaussian.

    Args:
        classes: The known classes in the order learned. They are stored with the weights.
        embed_dims: D, the width of a query.
        objectness: The config of a ``ProbObjectnessHead``.
        loss: The fields of the head's ``criterion_type``.
        loss_cls: The config of one of MMDetection's sigmoid losses, in place of the built-in one.
        loss_bbox: The same for the boxes as cx cy w h, in fractions of the image.
        loss_iou: The same for their corners, in pixels.
        train_cfg: ``assigner`` is the config of an assigner for DETR, in place of the built-in matching.
        test_cfg: The fields of the head's ``settings_type``.
    """

    criterion_type: type[Criterion]
    settings_type = InferenceSettings

    def __init__(
        self,
        classes: Sequence[str] = (),
        embed_dims: int = 256,
        objectness: dict | None = None,
        loss: dict | None = None,
        loss_cls: dict | None = None,
        loss_bbox: dict | None = None,
        loss_iou: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        if not classes:
            raise InputError(
                "`model.bbox_head.classes` is empty. If this config is a recipe, give it to `prob run`, "
                "or use the config of one of its stages."
            )
        self.classes = TaskClasses.at_task([classes])
        self.settings = self.settings_type.of(test_cfg)
        self.silent_labels = (
            [] if self.settings.with_unknown else [self.classes.unknown_label]
        )  # never predicted
        self.classifier = nn.Linear(embed_dims, len(self.classes.names))
        self.regressor = box_regressor(embed_dims)
        self.objectness: ProbObjectnessHead = MODELS.build(
            {"type": "ProbObjectnessHead", "embed_dims": embed_dims, **(objectness or {})}
        )
        self.loss_cls, self.loss_bbox, self.loss_iou = (
            MODELS.build(config) if config else None for config in (loss_cls, loss_bbox, loss_iou)
        )
        assigner = (train_cfg or {}).get("assigner")
        parts = CustomParts(
            self.loss_cls, self.loss_bbox, self.loss_iou, assigner and TASK_UTILS.build(assigner)
        )
        self.criterion = self.criterion_type(self.classes, embed_dims, parts, **(loss or {}))

    def init_weights(self) -> None:
        """Every class starts unlikely, and every box on its reference."""
        nn.init.constant_(self.classifier.bias, PRIOR_LOGIT)
        start_regressor_at(self.regressor)

    def get_extra_state(self) -> Tensor:
        """The class names, for the state dict."""
        return encode_classes(self.classes)

    def set_extra_state(self, state: Any) -> None:
        """The names come from the config; the detector has already checked that the weights agree."""

    @abstractmethod
    def regress(self, queries: Tensor, references: Sequence[Tensor]) -> Tensor:
        """The boxes, (layers, batch, queries, 4), from a ``DecoderOutputs`` or its last layer."""

    @abstractmethod
    def match(self, current: ForwardPass, targets: Targets) -> Matches:
        """Which query is trained on which object."""

    @abstractmethod
    def loss(self, step: TrainingStep) -> dict[str, Tensor]:
        """Each weighted loss by its name in the log, as a scalar."""

    def forward(self, decoded: DecoderOutputs) -> QueryOutputs:
        """Logits, boxes and distances, in float32. In training, each layer moves the Gaussian one step."""
        with torch.autocast(decoded.queries.device.type, enabled=False):
            queries = decoded.queries.float()
            boxes = self.regress(queries, decoded.references)
            distances = torch.stack([self.objectness(layer) for layer in queries])
            return QueryOutputs(self.classifier(queries), boxes, distances)

    def predict(self, decoded: DecoderOutputs) -> BatchPredictions:
        """The best (query, class) pairs by falling score: no threshold, no NMS, and boxes not clipped."""
        return self._best_pairs(decoded, self.settings.max_per_img)

    def class_scores(self, objectness: Tensor, logits: Tensor) -> Tensor:
        """The paper's score, (batch, queries, K + 1), from ``objectness``, (batch, queries)."""
        return objectness[..., None] * logits.sigmoid()

    def _best_pairs(self, decoded: DecoderOutputs, most: int) -> BatchPredictions:
        logits, boxes, distances = (output[0] for output in self(decoded.last_layer()))
        objectness = self.objectness.objectness(distances)
        by_pair = self.class_scores(objectness, logits)
        queries, columns = by_pair.shape[1:]
        silent = torch.tensor([label in self.silent_labels for label in range(columns)], device=logits.device)
        count = min(most, queries * (columns - len(self.silent_labels)))
        scores, pairs = by_pair.masked_fill(silent, EMPTY).flatten(1).topk(count)
        boxes, objectness = (rows_of(item, pairs // columns) for item in (boxes, objectness))
        return BatchPredictions(bbox_cxcywh_to_xyxy(boxes), scores, pairs % columns, objectness)

    def score_objects(self, decoded: DecoderOutputs, targets: Targets) -> list[InstanceData]:
        """See ``OpenWorldDetector.score_objects``. Each object takes one query, by Hungarian matching."""
        last = decoded.last_layer()
        outputs = self(last)
        layer, image, query, target = self.criterion.hungarian_match(outputs.logits, outputs.boxes, targets)
        matched = InstanceData(
            rows=target,
            objectness=self.objectness.objectness(outputs.distances[layer, image, query]),
            embeddings=last.queries[layer, image, query].float(),
        )
        return [matched[image == index] for index in range(len(targets.counts))]

    def targets(
        self, objects: list[InstanceData], samples: list[DetDataSample], original: bool = False
    ) -> Targets:
        """From each image's objects, in the pixels of the model's input or of the ``original`` image."""
        like = self.classifier.weight
        sizes = like.new_tensor([box_scale(sample, original) for sample in samples])
        boxes = [
            bbox_xyxy_to_cxcywh(get_box_tensor(instances.bboxes).to(like) / size)
            for instances, size in zip(objects, sizes, strict=True)
        ]
        labels = [instances.labels.to(like.device, torch.long) for instances in objects]
        confidences = [item.get("scores", torch.ones(len(item))).to(like) for item in objects]
        return Targets.pad(labels, boxes, confidences, sizes)
