"""From a model's top 100 to what a person wants to see."""

import cv2
import numpy as np
import torch
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms, box_iou, nms

from ..classes import TaskClasses


def confident_rows(
    found: InstanceData,
    classes: TaskClasses,
    thresholds: np.ndarray,
    same_class_iou: float = 0.5,
    any_class_iou: float = 0.7,
    unknown_iou: float = 0.3,
) -> Tensor:
    """The rows of one image's confident boxes: one for each object, and no unknown on a known one.

    Args:
        thresholds: The least score of each label.
        same_class_iou: For NMS within each known class.
        any_class_iou: For NMS among all known boxes.
        unknown_iou: The most that an unknown box may overlap a known one, or a better unknown one.
    """
    labels, boxes, is_unknown = found.labels, found.bboxes.double(), found.labels == classes.unknown_label
    # Each class has its own threshold, so classes compete by how far they pass it.
    margins = found.scores.double() / torch.from_numpy(thresholds).clamp(min=1e-9)[labels]
    (known,) = torch.where(~is_unknown & (margins >= 1))
    known = known[batched_nms(boxes[known], margins[known], labels[known], same_class_iou)]
    known = known[nms(boxes[known], margins[known], any_class_iou)]
    free = (box_iou(boxes, boxes[known]) <= unknown_iou).all(1) & ~_is_a_group(boxes, boxes[known])
    (unknown,) = torch.where(is_unknown & (margins >= 1) & free)
    return torch.cat([known, unknown[nms(boxes[unknown], margins[unknown], unknown_iou)]])


def _is_a_group(
    boxes: Tensor, known: Tensor, inside_share: float = 0.7, covered_share: float = 0.2
) -> Tensor:
    """Whether each box is drawn around several known objects, such as a row of spectators."""
    holds = inside_share < bbox_overlaps(known, boxes, "iof").T
    return (holds.sum(1) > 1) & ((holds * bbox_overlaps(boxes, known, "iof")).sum(1) > covered_share)


def has_contrast(
    pixels: np.ndarray, boxes: np.ndarray, border: int = 3, least_deviation: float = 2
) -> np.ndarray:
    """Whether each box, with a ``border`` of pixels, is more than one flat colour, in 8-bit levels.

    A transformer's features vary with position even on a blank image, which can pass for an object.
    """
    corners = (boxes + border * np.array([-1, -1, 1, 1])).clip(min=0).astype(int)
    crops = (pixels[top:bottom, left:right] for left, top, right, bottom in corners)
    return np.array(
        [crop.size > 0 and cv2.meanStdDev(crop)[1].max() > least_deviation for crop in crops], bool
    )
