"""From a model's top 100 to what a person wants to see."""

import cv2
import numpy as np
import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor
from torchvision.ops import batched_nms, box_iou, nms

from ..evaluation.matching import Detections
from ..models.thresholds import thresholds_of

_SAME_CLASS_IOU, _SAME_OBJECT_IOU, _UNKNOWN_IOU = 0.5, 0.7, 0.3
_INSIDE, _GROUP_SHARE = 0.7, 0.2
_BORDER = 3  # pixels
_FLAT = 2  # a standard deviation, in 8-bit levels


def worth_showing(found: Detections, unknown_label: int, test_cfg: dict | None = None) -> np.ndarray:
    """The rows of one image's confident boxes: one for each object, and no unknown on a known one.

    A model's ``test_cfg`` may hold its own thresholds.
    """
    # Each class has its own threshold, so classes compete by how far they pass it.
    thresholds = thresholds_of(test_cfg, unknown_label)[found.labels]
    margins = torch.from_numpy(found.scores / thresholds.clip(min=1e-9))
    labels, boxes = torch.from_numpy(found.labels), torch.from_numpy(found.boxes)
    (known,) = torch.where((labels != unknown_label) & (margins >= 1))
    known = known[batched_nms(boxes[known], margins[known], labels[known], _SAME_CLASS_IOU)]
    known = known[nms(boxes[known], margins[known], _SAME_OBJECT_IOU)]
    free = (box_iou(boxes, boxes[known]) <= _UNKNOWN_IOU).all(1) & ~_is_a_group(boxes, boxes[known])
    (unknown,) = torch.where((labels == unknown_label) & (margins >= 1) & free)
    return torch.cat([known, unknown[nms(boxes[unknown], margins[unknown], _UNKNOWN_IOU)]]).numpy()


def _is_a_group(boxes: Tensor, known: Tensor) -> Tensor:
    """Whether each box is drawn around several known objects, such as a row of spectators."""
    holds = bbox_overlaps(known, boxes, "iof").T > _INSIDE
    return (holds.sum(1) > 1) & ((holds * bbox_overlaps(boxes, known, "iof")).sum(1) > _GROUP_SHARE)


def has_contrast(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each box, with a thin border, is more than one flat colour.

    A transformer's features vary with position even on a blank image, which can pass for an object.
    """
    corners = (boxes + _BORDER * np.array([-1, -1, 1, 1])).clip(min=0).astype(int)
    crops = (pixels[top:bottom, left:right] for left, top, right, bottom in corners)
    return np.array([crop.size > 0 and cv2.meanStdDev(crop)[1].max() > _FLAT for crop in crops], bool)
