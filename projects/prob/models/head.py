"""The class, box and objectness heads that all decoder layers share."""

import json
import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.layers import inverse_sigmoid
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh, get_box_tensor
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..classes import TaskClasses
from ..errors import InputError
from .found import EMPTY, Found, box_scale, rows_of
from .losses import QueryOutputs, SetCriterion, Targets
from .objectness import ProbObjectnessHead

PRIOR_LOGIT = -math.log(99)  # a probability of 0.01


def encode_class_names(names: Sequence[str]) -> Tensor:
    """In the state dict, the names reach every way of loading weights; as bytes, they suit safetensors."""
    return torch.tensor(list(json.dumps(names).encode()), dtype=torch.uint8)


def decode_class_names(state: Tensor) -> list[str]:
    return json.loads(bytes(state.tolist()))


def by_layer_name(losses: dict[str, Tensor]) -> dict[str, Tensor]:
    """The last layer's losses under their own names, and layer i's as ``di.name``."""
    return {
        name if layer == len(by_layer) - 1 else f"d{layer}.{name}": value
        for name, by_layer in losses.items()
        for layer, value in enumerate(by_layer)
    }


@MODELS.register_module()
class PROBHead(BaseModule):
    """Scores a class as ``objectness * sigmoid(logit)``, with ``unknown`` as one more class.

    Args:
        classes: The known classes in the order learned. They are stored with the weights.
        objectness: The config of a ``ProbObjectnessHead``.
        loss: The fields of ``SetCriterion``.
        test_cfg: ``max_per_img`` is the number of (query, class) pairs returned. ``with_unknown`` is
            false to return known classes only.
    """

    criterion_type = SetCriterion
    initial_box = (0, 0, -2, -2)  # small, and on its reference point
    candidates_per_result = 1
    test_keys: tuple[str, ...] = ("max_per_img", "with_unknown")

    def __init__(
        self,
        classes: Sequence[str] = (),
        embed_dims: int = 256,
        objectness: dict | None = None,
        loss: dict | None = None,
        test_cfg: dict | None = None,
        train_cfg: None = None,
    ) -> None:
        super().__init__()
        if not classes:
            raise InputError(
                "`model.bbox_head.classes` is empty. If this config is a recipe, give it to `prob run`; "
                "with --configs-only that writes a config for each stage."
            )
        self.classes = TaskClasses.at_task([classes]).names
        test_cfg = test_cfg or {}
        self.max_per_img = test_cfg.get("max_per_img", 100)
        self.silent_labels = [] if test_cfg.get("with_unknown", True) else [len(classes)]  # never returned
        self.criterion = self.criterion_type(**(loss or {}), embed_dims=embed_dims)
        self.classifier = nn.Linear(embed_dims, len(self.classes))
        self.regressor = nn.Sequential(
            nn.Linear(embed_dims, embed_dims),
            nn.ReLU(),
            nn.Linear(embed_dims, embed_dims),
            nn.ReLU(),
            nn.Linear(embed_dims, 4),
        )
        self.objectness: ProbObjectnessHead = MODELS.build(
            {"type": "ProbObjectnessHead", "embed_dims": embed_dims, **(objectness or {})}
        )

    @torch.no_grad()
    def init_weights(self) -> None:
        self.classifier.bias.fill_(PRIOR_LOGIT)
        last = self.regressor.get_submodule("4")
        last.get_parameter("weight").zero_()
        last.get_parameter("bias").copy_(torch.tensor(self.initial_box))

    def get_extra_state(self) -> Tensor:
        return encode_class_names(self.classes)

    def set_extra_state(self, state: Any) -> None:
        """The names come from the config; ``PROBDETR`` has already checked that the weights agree."""

    def regress(self, queries: Tensor, references: Tensor) -> Tensor:
        return (self.regressor(queries) + nn.functional.pad(inverse_sigmoid(references), (0, 2))).sigmoid()

    def forward(
        self, hidden_states: Tensor, references: Sequence[Tensor], **earlier_stages: Any
    ) -> QueryOutputs:
        """From the queries (layers, batch, queries, D) and each layer's reference points, in float32."""
        with torch.autocast(hidden_states.device.type, enabled=False):
            queries = hidden_states.float()
            boxes = self.regress(queries, torch.stack(list(references[: len(queries)])).float())
            distances = torch.stack([self.objectness(layer) for layer in queries])
            return QueryOutputs(self.classifier(queries), boxes, distances)

    def loss(
        self,
        hidden_states: Tensor,
        references: Sequence[Tensor],
        batch_data_samples: list[DetDataSample],
        **earlier_stages: Any,
    ) -> dict[str, Tensor]:
        outputs, targets = self(hidden_states, references), self.training_targets(batch_data_samples)
        with torch.autocast(hidden_states.device.type, enabled=False):
            return by_layer_name(self.criterion(outputs, targets))

    def find(self, hidden_states: Tensor, references: Sequence[Tensor], **earlier_stages: Any) -> Found:
        """The best (query, class) pairs by falling score: no threshold, boxes not clipped."""
        logits, boxes, distances = (output[0] for output in self._last_layer(hidden_states, references))
        objectness = self.objectness.objectness(distances)
        by_pair = self.final_scores(objectness[..., None] * logits.sigmoid())
        queries, columns = by_pair.shape[1:]
        silent = torch.tensor([label in self.silent_labels for label in range(columns)], device=logits.device)
        count = min(
            self.candidates_per_result * self.max_per_img, queries * (columns - len(self.silent_labels))
        )
        scores, pairs = by_pair.masked_fill(silent, EMPTY).flatten(1).topk(count)
        boxes, objectness = (rows_of(item, pairs // columns) for item in (boxes, objectness))
        return Found(bbox_cxcywh_to_xyxy(boxes), scores, pairs % columns, objectness)

    def final_scores(self, scores: Tensor) -> Tensor:
        """From ``objectness * sigmoid(logit)``, (batch, queries, classes)."""
        return scores

    def score_objects(
        self,
        hidden_states: Tensor,
        references: Sequence[Tensor],
        batch_data_samples: list[DetDataSample],
        objects: list[InstanceData],
        **earlier_stages: Any,
    ) -> Tensor:
        """The objectness of the query matched to each object, whose box is in original pixels.

        Returns (batch, objects), with -1 for padding and for objects that no query was left for.
        """
        outputs = self._last_layer(hidden_states, references)
        targets = self._targets(objects, batch_data_samples, original=True)
        layer, image, query, target = self.criterion.match(outputs, targets)
        scores = outputs.distances.new_full(targets.labels.shape, -1)
        scores[image, target] = self.objectness.objectness(outputs.distances[layer, image, query])
        return scores

    def training_targets(self, samples: list[DetDataSample]) -> Targets:
        return self._targets([sample.gt_instances for sample in samples], samples, original=False)

    def _last_layer(self, hidden_states: Tensor, references: Sequence[Tensor]) -> QueryOutputs:
        return self(hidden_states[-1:], references[len(hidden_states) - 1 :])

    def _targets(self, objects: list[InstanceData], samples: list[DetDataSample], original: bool) -> Targets:
        like = self.classifier.weight
        boxes = [
            get_box_tensor(instances.bboxes).to(like) / like.new_tensor(box_scale(sample, original))
            for instances, sample in zip(objects, samples, strict=True)
        ]
        labels = [instances.labels.to(like.device, torch.long) for instances in objects]
        confidences = [item.get("scores", torch.ones(len(item))).to(like) for item in objects]
        return Targets.pad(labels, [bbox_xyxy_to_cxcywh(corners) for corners in boxes], confidences)
