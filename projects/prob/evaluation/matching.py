"""VOC's matching of detections to objects, for a whole dataset at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

IOU_THRESHOLD = 0.5


class Objects(NamedTuple):
    """Ground truth, one row per object. Boxes are 0-based x1 y1 x2 y2 throughout."""

    images: np.ndarray  # index into the list of images
    labels: np.ndarray
    boxes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    def take(self, rows: np.ndarray) -> "Objects":
        return Objects(*(column[rows] for column in self))


class Detections(NamedTuple):
    """One row per detection."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray

    @classmethod
    def join(cls, by_image: Sequence[Sequence[np.ndarray]]) -> "Detections":
        """From each image's labels, boxes and scores."""
        labels, boxes, scores = zip(*by_image, strict=True)
        images = np.repeat(np.arange(len(labels)), list(map(len, labels)))
        return cls(
            images, np.concatenate(labels), *(np.concatenate(part, dtype=float) for part in (boxes, scores))
        )

    def take(self, rows: np.ndarray) -> "Detections":
        return Detections(*(column[rows] for column in self))


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def best_overlap(detections: Detections, objects: Objects, *, over_union: bool = True) -> np.ndarray:
    """For each detection, the row of the object of its image and label that it overlaps most.

    That is -1 where no overlap is above one half. Overlap is IoU, or else the share of the detection
    that lies inside the object. Of equal overlaps, the first object wins.
    """
    stride = max(detections.labels.max(initial=0), objects.labels.max(initial=0)) + 1
    object_keys = objects.images * stride + objects.labels
    order = np.argsort(object_keys, kind="stable")
    keys, first, counts = np.unique(object_keys[order], return_index=True, return_counts=True)
    best = np.full(len(detections.images), -1)
    if not len(keys):
        return best
    wanted = detections.images * stride + detections.labels
    group = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    rows = np.flatnonzero(keys[group] == wanted)
    boxes, first, counts = detections.boxes[rows], first[group[rows]], counts[group[rows]]
    highest = np.full(len(best), IOU_THRESHOLD)
    # Round n compares every detection with the n-th object of its group, so memory stays linear.
    for nth in range(counts.max(initial=0)):
        left = counts > nth
        rows, boxes, first, counts = rows[left], boxes[left], first[left], counts[left]
        candidates = order[first + nth]
        others = objects.boxes[candidates]
        sides = np.minimum(boxes[:, 2:], others[:, 2:]) - np.maximum(boxes[:, :2], others[:, :2])
        shared = sides[:, 0].clip(min=0) * sides[:, 1].clip(min=0)
        whole = _areas(boxes) + _areas(others) - shared if over_union else _areas(boxes)
        overlap = np.divide(shared, whole, out=np.zeros_like(shared), where=whole > 0)
        better = overlap > highest[rows]
        highest[rows[better]], best[rows[better]] = overlap[better], candidates[better]
    return best


def judge(detections: Detections, objects: Objects, crowds: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Which detections, given best first, are hits and which false positives. The rest are ignored."""
    best = best_overlap(detections, objects)
    on_object = np.flatnonzero(best >= 0)
    counted = on_object[~objects.difficult[best[on_object]]]
    hit = np.zeros(len(best), bool)
    hit[counted[np.unique(best[counted], return_index=True)[1]]] = True
    false = (best < 0) & (best_overlap(detections, crowds, over_union=False) < 0)
    false[counted] = ~hit[counted]
    return hit, false
