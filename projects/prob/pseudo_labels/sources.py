"""Sources of pseudo-labels for unknown objects. ``pseudo_labels.source`` names one.

A source is called once for each ``TrainingImage``, before a stage trains. It returns boxes, (n, 4), as
corners in the image's original pixels, and their confidences, (n,), where 1 or more counts as a real label.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmdet.structures.bbox import bbox_overlaps
from mmengine.registry import Registry
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from ..errors import InputError, registered
from .discovery import discover_objects
from .label_file import photo_key, read_labels
from .tightening import tighten

PSEUDO_LABEL_SOURCES = Registry("pseudo-label source", scope="prob_owod")


@dataclass(frozen=True)
class TrainingImage:
    """One image, without augmentation.

    Args:
        size: The file's width and height, when upright.
        pixels: uint8 BGR, (height, width, 3), at the size at which the model sees it.
        known_boxes: (n, 4), in original pixels: its labels, and the previous model's confident boxes.
        previous: The previous model's ``bboxes`` and ``scores`` of whatever is unknown to this stage.
    """

    path: Path
    size: tuple[int, int]
    pixels: np.ndarray
    known_boxes: Tensor
    frozen_features: Callable[[], tuple[Tensor, ...]] | None = None
    previous: InstanceData | None = None

    @property
    def features(self) -> Tensor:
        """The backbone's last map, (channels, rows, columns)."""
        if self.frozen_features is None:  # a resumed stage would get other labels from its later weights
            raise InputError(
                "This source of `pseudo_labels` reads the backbone's features, so needs a frozen backbone."
            )
        return self.frozen_features()[-1][0]


Source = Callable[[TrainingImage], tuple[Tensor, Tensor]]


def source_type(name: str) -> type:
    """The registered class."""
    return registered(PSEUDO_LABEL_SOURCES.module_dict, name, "`pseudo_labels.source`")


def highest_overlap(boxes: Tensor, others: Tensor, mode: str = "iou") -> Tensor:
    """For each of ``boxes``, (n,), and 0 if there are no ``others``."""
    return torch.nn.functional.pad(bbox_overlaps(boxes, others, mode), (0, 1)).amax(1)


@PSEUDO_LABEL_SOURCES.register_module("clusters")
@dataclass(frozen=True)
class FeatureClusters:
    """The longest-lived clusters of the backbone's features, shrunk to the pixels that set them apart.

    Args:
        unknown_per_image: The most clusters taken from one image.
        part_discount: A factor on the confidence of a cluster inside a known object, often a part of it.
        same_object_iou: From this IoU on, a cluster repeats a known object or a better cluster.
        candidates_per_box: NMS starts from so many times ``unknown_per_image``.
    """

    unknown_per_image: int = 40
    part_discount: float = 0.7
    same_object_iou: float = 0.5
    candidates_per_box: int = 10

    def __call__(self, image: TrainingImage) -> tuple[Tensor, Tensor]:
        if not self.unknown_per_image:
            return torch.zeros(0, 4), torch.zeros(0)
        boxes, confidences = discover_objects(image.features)
        scale = torch.tensor(image.size * 2)
        known = image.known_boxes / scale
        confidences *= 1 - (1 - self.part_discount) * highest_overlap(boxes, known, "iof")
        confidences *= highest_overlap(boxes, known) < self.same_object_iou
        best = confidences.argsort(descending=True, stable=True)[
            : self.candidates_per_box * self.unknown_per_image
        ]
        best = best[confidences[best] > 0]
        kept = best[nms(boxes[best], confidences[best], self.same_object_iou)[: self.unknown_per_image]]
        half_patch = max(len(image.pixels) // image.features.shape[1] // 2, 1)
        tight = torch.from_numpy(tighten(image.pixels, boxes[kept].numpy(), half_patch)).float()
        new = (
            highest_overlap(tight, known) < self.same_object_iou
        )  # a loose box may have closed on a known one
        return tight[new] * scale, confidences[kept[new]]


@PSEUDO_LABEL_SOURCES.register_module("previous")
@dataclass(frozen=True)
class PreviousDetections:
    """The unknown objects that the previous model finds, for self-training.

    Args:
        unknown_per_image: The most boxes taken from one image.
        same_object_iou: From this IoU on, a box repeats a known object or a better box.
    """

    unknown_per_image: int = 40
    same_object_iou: float = 0.5

    def __call__(self, image: TrainingImage) -> tuple[Tensor, Tensor]:
        if image.previous is None:
            raise InputError("The source `previous` needs a model's file in `pseudo_labels.previous`.")
        boxes = image.previous.bboxes.clamp(min=0).minimum(torch.tensor(image.size * 2))
        is_new = highest_overlap(boxes, image.known_boxes) < self.same_object_iou
        boxes, scores = boxes[is_new], image.previous.scores[is_new]
        kept = nms(boxes, scores, self.same_object_iou)[: self.unknown_per_image]
        return boxes[kept], scores[kept]


@PSEUDO_LABEL_SOURCES.register_module("file")
class LabelFile:
    """Labels that were made beforehand.

    Args:
        path: Their file, from ``prob pseudo-label``.
        unknown_per_image: The most labels taken for one image, the surest first.
    """

    def __init__(self, path: str, unknown_per_image: int = 60) -> None:
        self.path, self.unknown_per_image = path, unknown_per_image
        self.labels = read_labels(Path(path).expanduser())

    def __call__(self, image: TrainingImage) -> tuple[Tensor, Tensor]:
        if (key := photo_key(image.path)) not in self.labels:
            raise InputError(
                f"{self.path} has no pseudo-labels for {image.path}. For other photos, make a file with "
                "`prob pseudo-label`."
            )
        boxes, confidences = self.labels[key]
        best = confidences.argsort(descending=True, stable=True)[: self.unknown_per_image]
        return boxes[best] * torch.tensor(image.size * 2), confidences[best]
