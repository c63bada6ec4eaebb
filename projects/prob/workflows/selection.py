"""From a model's top 100 to what a person wants to see."""

import cv2
import numpy as np
import torch
from torchvision.ops import batched_nms, box_iou, nms

from ..evaluation.matching import Detections

_DEFAULT_THRESHOLDS = {"known_threshold": 0.2, "unknown_threshold": 0.35}
_SAME_CLASS_IOU, _SAME_OBJECT_IOU, _UNKNOWN_IOU = 0.5, 0.7, 0.3
_BORDER = 3  # pixels
_FLAT = 2  # a standard deviation, in 8-bit levels


def worth_showing(found: Detections, unknown_label: int, test_cfg: dict | None = None) -> np.ndarray:
    """The rows of one image's confident boxes: one for each object, and no unknown on a known one.

    A model's ``test_cfg`` may hold its own ``known_threshold`` and ``unknown_threshold``.
    """
    settings = {**_DEFAULT_THRESHOLDS, **(test_cfg or {})}
    labels, boxes, scores = map(torch.from_numpy, (found.labels, found.boxes, found.scores))
    (known,) = torch.where((labels != unknown_label) & (scores >= settings["known_threshold"]))
    known = known[batched_nms(boxes[known], scores[known], labels[known], _SAME_CLASS_IOU)]
    known = known[nms(boxes[known], scores[known], _SAME_OBJECT_IOU)]
    free = (box_iou(boxes, boxes[known]) <= _UNKNOWN_IOU).all(1)
    (unknown,) = torch.where((labels == unknown_label) & (scores >= settings["unknown_threshold"]) & free)
    return torch.cat([known, unknown[nms(boxes[unknown], scores[unknown], _UNKNOWN_IOU)]]).numpy()


def has_contrast(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each box, with a thin border, is more than one flat colour.

    A transformer's features vary with position even on a blank image, which can pass for an object.
    """
    corners = (boxes + _BORDER * np.array([-1, -1, 1, 1])).clip(min=0).astype(int)
    crops = (pixels[top:bottom, left:right] for left, top, right, bottom in corners)
    return np.array([crop.size > 0 and cv2.meanStdDev(crop)[1].max() > _FLAT for crop in crops], bool)
