"""VOC's matching of detections to objects, for a whole dataset at once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

IOU_THRESHOLD = 0.5
_CHUNK = 4096  # detections at a time, which stay in the cache


class Objects(NamedTuple):
    """Ground truth, one row per object. Boxes are 0-based x1 y1 x2 y2 throughout."""

    images: np.ndarray  # index into the list of images
    labels: np.ndarray
    boxes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    def take(self, rows: np.ndarray) -> "Objects":
        """By indices or a mask."""
        return Objects(*(column[rows] for column in self))


class Detections(NamedTuple):
    """A whole dataset's predictions as the metrics read them, one row per detection."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, by_image: Iterable[Any]) -> "Detections":
        """From each image's ``pred_instances`` on the CPU, or a dict of its labels, bboxes and scores."""
        columns = ([np.asarray(item[key]) for key in ("labels", "bboxes", "scores")] for item in by_image)
        labels, boxes, scores = zip(*columns, strict=True)
        images = np.repeat(np.arange(len(labels)), list(map(len, labels)))
        return cls(
            images, np.concatenate(labels), *(np.concatenate(part, dtype=float) for part in (boxes, scores))
        )

    def take(self, rows: np.ndarray) -> "Detections":
        """By indices or a mask."""
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Detections(*(column.take(indices, 0) for column in self))


def _areas(columns: np.ndarray) -> np.ndarray:
    return (columns[2] - columns[0]) * (columns[3] - columns[1])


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
    rows = rows[np.argsort(-counts[group[rows]])]
    in_order = np.ascontiguousarray(objects.boxes[order].T)
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        boxes, groups = np.ascontiguousarray(detections.boxes.take(chunk, 0).T), group[chunk]
        found = _best_in_groups(boxes, in_order, first[groups], counts[groups], over_union)
        best[chunk] = np.where(found < 0, -1, order[found])
    return best


def _best_in_groups(
    boxes: np.ndarray, objects: np.ndarray, first: np.ndarray, counts: np.ndarray, over_union: bool
) -> np.ndarray:
    """Box i, a column, meets ``counts[i]`` objects from the column ``first[i]`` on. The counts fall."""
    best, highest, areas = np.full(len(first), -1), np.full(len(first), IOU_THRESHOLD), _areas(boxes)
    # Round n compares every box with the n-th object of its group, so memory stays linear.
    for nth, left in enumerate(np.searchsorted(-counts, -np.arange(counts[0]))):
        candidates = first[:left] + nth
        others = objects.take(candidates, 1)
        sides = np.minimum(boxes[2:, :left], others[2:]) - np.maximum(boxes[:2, :left], others[:2])
        shared = sides.clip(min=0).prod(0)
        whole = areas[:left] + _areas(others) - shared if over_union else areas[:left]
        overlap = np.divide(shared, whole, out=np.zeros_like(shared), where=whole > 0)
        better = np.flatnonzero(overlap > highest[:left])
        highest[better], best[better] = overlap[better], candidates[better]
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
