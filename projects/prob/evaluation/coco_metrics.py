"""COCO's AP and AR at IoU 0.5 to 0.95, by object size, from ``pycocotools``."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from ..classes import TaskClasses
from .matching import Detections, Objects
from .table import COCO_MEASURES, COCO_SIZES


def coco_metrics(
    objects: Objects, detections: Detections, classes: TaskClasses, images: int
) -> dict[str, float | None]:
    """Keys such as ``known_AP50_95`` and ``unknown_AR50_small``, in percent; ``None`` without ground truth.

    An object's size is that of its box. A difficult object is ignored, as under VOC's rules.
    """
    from pycocotools.cocoeval import COCOeval

    with redirect_stdout(io.StringIO()):
        # COCOeval ignores an object whose area is in none of its ranges.
        truth = _index(objects, images, np.where(objects.difficult, -1, 1), iscrowd=objects.crowd)
        evaluator = COCOeval(truth, _index(detections, images, 1, score=detections.scores), "bbox")
        evaluator.params.catIds = list(range(len(classes.names)))
        evaluator.params.maxDets = [100]
        evaluator.evaluate()
        evaluator.accumulate()
    # By IoU, then for precision by recall, then by class and size.
    precision, recall = (evaluator.eval[key][..., 0] for key in ("precision", "recall"))
    return {
        f"{group}_{measure}{ending}": _mean(values[..., labels, size])
        for group, labels in (("known", classes.known_labels), ("unknown", classes.unknown_label))
        for measure, values in zip(COCO_MEASURES, (precision, recall, recall[0]), strict=True)
        for size, ending in enumerate(COCO_SIZES)
    }


def _mean(values: np.ndarray) -> float | None:
    """COCOeval writes -1 where there is no ground truth."""
    return 100 * float(values[values >= 0].mean()) if (values >= 0).any() else None


def _index(rows: Objects | Detections, images: int, area_sign: np.ndarray | int, **more: np.ndarray) -> Any:
    from pycocotools.coco import COCO

    sides = rows.boxes[:, 2:] - rows.boxes[:, :2]
    columns = {
        "id": np.arange(len(sides)) + 1,
        "image_id": rows.images,
        "category_id": rows.labels,
        "bbox": np.hstack([rows.boxes[:, :2], sides]),
        "area": area_sign * sides.prod(1),
        **more,
    }
    entries = zip(*(column.tolist() for column in columns.values()), strict=True)
    index = COCO()
    index.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [],
        "annotations": [dict(zip(columns, entry, strict=True)) for entry in entries],
    }
    index.createIndex()
    return index
