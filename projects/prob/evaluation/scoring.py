"""The open-world metrics, in NumPy. ``docs/metrics.md`` defines them and the two protocols."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..classes import UNKNOWN, TaskClasses
from ..datasets.formats.records import ImageRecord
from ..errors import InputError
from .coco_metrics import coco_metrics
from .curves import Curve
from .matching import Detections, Objects, best_overlap, judge

MAX_BOXES = 100  # per image, for the unknown metrics
WI_RECALL = 0.8
_AP_RULES = {"clean": ("all-point", "11-point"), "paper": ("11-point",)}  # the default first


def ap_rule(protocol: str, ap: str | None) -> str:
    """The AP rule to use, after checking that the protocol has it."""
    if protocol not in _AP_RULES:
        raise InputError(f"The protocol is {protocol!r}; choose one of {list(_AP_RULES)}.")
    if ap is not None and ap not in _AP_RULES[protocol]:
        raise InputError(f"The {protocol} protocol has no {ap!r} AP, only {list(_AP_RULES[protocol])}.")
    return ap or _AP_RULES[protocol][0]


def evaluate(
    images: Sequence[ImageRecord],
    detections: Detections,
    classes: TaskClasses,
    protocol: str = "clean",
    ap: str | None = None,
    coco: bool = False,
) -> dict[str, Any]:
    """Every metric, ready for JSON. One that has no ground truth to go by is ``None``.

    ``detections.images`` indexes ``images``. The order of images and detections has no effect. ``coco`` adds
    ``coco_metrics``, which take far longer.
    """
    rule = ap_rule(protocol, ap)
    unknown = classes.unknown_label
    objects = objects_of(images, classes)
    copies = np.ones(len(images), int)
    if protocol == "paper":
        copies = np.array([image.repeats for image in images], int)
        objects = objects._replace(crowd=np.zeros_like(objects.crowd))
        detections = _as_printed(detections)
    everything, objects, crowds = objects, objects.take(~objects.crowd), objects.take(objects.crowd)
    counted = objects.take(~objects.difficult)
    totals = np.bincount(counted.labels, copies[counted.images], minlength=len(classes.names))

    detections = detections.take(best_first(detections, [image.id for image in images]))
    detections = detections.take((detections.labels != unknown) | (_ranks(detections.images) < MAX_BOXES))
    is_unknown = detections.labels == unknown
    unknown_ranks = _ranks(detections.images[is_unknown])
    hit, false = judge(detections, objects, crowds)
    hits_at_10 = hit[is_unknown][unknown_ranks < 10].sum()
    as_unknown = detections._replace(labels=np.full_like(detections.labels, unknown))
    open_set = ~is_unknown & (best_overlap(as_unknown, objects) >= 0)

    ap_by_class: dict[str, float] = {}
    wi_errors = wi_detections = 0
    by_label = np.argsort(detections.labels, kind="stable")
    ends = np.cumsum(np.bincount(detections.labels, minlength=len(classes.names)))
    for label, rows in enumerate(np.split(by_label, ends[:-1])):
        # A repeated image brings each detection again, but only the first can hit.
        rows = np.repeat(rows, copies[detections.images[rows]])
        again = np.diff(rows, prepend=-1) == 0
        curve = Curve.of(
            detections.scores[rows], hit[rows] & ~again, false[rows] | (hit[rows] & again), int(totals[label])
        )
        if curve.objects:
            ap_by_class[classes.names[label]] = curve.average_precision(rule)
        if label != unknown and len(rows):
            rank = np.abs(curve.recall - WI_RECALL).argmin()
            wi_errors += int(open_set[rows[: rank + 1]].sum())
            wi_detections += int(curve.judged[rank])

    def mean_ap(names: Sequence[str]) -> float | None:
        values = [ap_by_class[name] for name in names if name in ap_by_class]
        return float(np.mean(values)) if values else None

    def unknown_recall(found: int) -> float | None:
        return float(100 * found / totals[unknown]) if totals[unknown] else None

    return {
        "protocol": protocol,
        "AP_rule": rule,
        "known_mAP": mean_ap(classes.known),
        "previous_mAP": mean_ap(classes.previous),
        "current_mAP": mean_ap(classes.current),
        "unknown_recall": unknown_recall(hit[is_unknown].sum()),
        "unknown_recall_at_10": unknown_recall(hits_at_10),
        "unknown_AP": ap_by_class.get(UNKNOWN),
        "unknown_boxes_per_image": float(copies[detections.images[is_unknown]].sum() / copies.sum()),
        "A_OSE": int(copies[detections.images[open_set]].sum()),
        "WI": wi_errors / wi_detections if wi_detections else 0.0,
        "AP_by_class": {name: ap_by_class[name] for name in classes.known if name in ap_by_class},
        "classes_without_ground_truth": [name for name in classes.known if name not in ap_by_class],
        "images": int(copies.sum()),
        **(coco_metrics(everything, detections, classes, len(images)) if coco else {}),
    }


def objects_of(images: Sequence[ImageRecord], classes: TaskClasses) -> Objects:
    """The ground truth of all images, with each class that is not known labelled unknown."""
    objects = [item for image in images for item in image.objects]
    return Objects(
        images=np.repeat(np.arange(len(images)), [len(image.objects) for image in images]),
        labels=np.array(classes.labels(item.name for item in objects), int),
        boxes=np.array([item.box for item in objects], float).reshape(-1, 4),
        difficult=np.array([item.difficult for item in objects], bool),
        crowd=np.array([item.crowd for item in objects], bool),
    )


def _round(values: np.ndarray, decimals: int) -> np.ndarray:
    """Round as printing does. ``np.round`` scales first, which can move a value onto a half."""
    scale = 10**decimals
    scaled = values.ravel() * scale
    rounded = np.rint(scaled)
    on_half = np.flatnonzero(np.abs(scaled - rounded) == 0.5)
    halves, exact = scaled[on_half], values.ravel()[on_half]
    # Both parts have few enough digits to scale exactly, so this is what the scaling lost.
    leading = exact.astype(np.float32).astype(float)
    lost = (leading * scale - halves) + (exact - leading) * scale
    rounded[on_half] = np.rint(halves + np.sign(lost) / 4)
    return (rounded / scale).reshape(values.shape)


def _as_printed(detections: Detections) -> Detections:
    """The precision that is left after the release writes its 1-based detections as text."""
    to_one_based = np.array([1, 1, 0, 0])
    boxes = _round(detections.boxes + to_one_based, 1) - to_one_based
    return detections._replace(boxes=boxes, scores=_round(detections.scores, 3))


def best_first(detections: Detections, image_ids: Sequence[str]) -> np.ndarray:
    """The order of falling score, then image id, box and label."""
    id_ranks = np.argsort(np.argsort(image_ids))
    keys = np.unique(-detections.scores, return_inverse=True)[1] * len(id_ranks) + id_ranks[detections.images]
    order = np.argsort(keys)
    # Sorting by box is slow, and only equal scores within one image need it.
    equal = np.diff(keys[order]) == 0
    tied = np.flatnonzero(np.append(equal, False) | np.append(False, equal)) if len(keys) else order
    rows = order[tied]
    order[tied] = rows[np.lexsort((detections.labels[rows], *detections.boxes[rows].T[::-1], keys[rows]))]
    return order


def _ranks(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier entries are in its group."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
