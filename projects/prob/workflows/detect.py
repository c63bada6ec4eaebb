"""Run a model on photos."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from PIL import Image

from ..datasets.records import upright_size
from ..errors import InputError
from ..evaluation.matching import Detections
from ..files import write_json
from ..zoo.loading import load_model
from .detect_folder import DETECTIONS_FILE, PICTURES, WRITTEN_BY
from .pictures import save_picture, with_boxes
from .predict import best_device, tracked
from .selection import has_contrast, worth_showing

_PICTURE_SIDE = 1600


def _read_photo(path: Path) -> np.ndarray:
    """Upright BGR, decoded as training decodes it."""
    upright_size(path)  # from the header alone, this refuses an image too large to decode
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path} is damaged or cut short")
    return pixels


def _coco_file(names: Sequence[str], images: list[dict], annotations: list[dict]) -> dict[str, Any]:
    return {
        "info": {"description": WRITTEN_BY},
        "licenses": [],
        "categories": [{"id": index, "name": name} for index, name in enumerate(names, start=1)],
        "images": images,
        "annotations": [{"id": index, **item} for index, item in enumerate(annotations, start=1)],
    }


def _annotations(image_id: int, found: Detections, objectness: np.ndarray) -> list[dict]:
    columns = (found.labels.tolist(), found.boxes.tolist(), found.scores.tolist(), objectness.tolist())
    return [
        {
            "image_id": image_id,
            "category_id": label + 1,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
            "iscrowd": 0,
            "segmentation": [],
            "score": score,
            "objectness": likelihood,
        }
        for label, (x1, y1, x2, y2), score, likelihood in zip(*columns, strict=True)
    ]


@torch.no_grad()
def detect_photos(
    model_name: str | Path, photos: Mapping[Path, Path], out: Path, raw: bool = False
) -> tuple[Counter[str], list[str]]:
    """Write the COCO file and a picture of each photo, by its name in ``photos``.

    Returns the number of boxes by class, and a message for each photo that could not be read.
    """
    model = load_model(model_name, best_device())
    names = model.dataset_meta["classes"]
    steps = model.cfg.test_dataloader.dataset.pipeline
    pipeline = Compose([step for step in steps if not step["type"].rpartition(".")[2].startswith("Load")])
    if not (out / DETECTIONS_FILE).exists():
        # Marks the folder as ours, so that a killed run's pictures do not block the next.
        write_json(out / DETECTIONS_FILE, _coco_file(names, [], []))

    images: list[dict] = []
    annotations, failures = [], []
    for name in tracked(list(photos)):
        try:
            pixels = _read_photo(photos[name])
        except InputError as error:
            failures.append(str(error))
            continue
        height, width = shape = pixels.shape[:2]
        images.append({"id": len(images) + 1, "file_name": name.as_posix(), "width": width, "height": height})
        loaded = {
            "img": pixels,
            "img_shape": shape,
            "ori_shape": shape,
            "img_id": len(images),
            "img_path": None,
        }
        result = model.test_step(pseudo_collate([pipeline(loaded)]))[0].pred_instances.numpy()
        found = Detections.join([(result.labels, result.bboxes, result.scores)])
        inside = found._replace(boxes=found.boxes.clip(0, [width, height] * 2))
        rows = worth_showing(inside, len(names) - 1, model.test_cfg)
        rows = rows[has_contrast(pixels, inside.boxes[rows])]
        shown = inside.take(rows)
        kept = (found, result.objectness) if raw else (shown, result.objectness[rows])
        annotations += _annotations(len(images), *kept)

        shrink = min(_PICTURE_SIDE / max(shape), 1)
        size = (max(round(width * shrink), 1), max(round(height * shrink), 1))
        photo = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        save_picture(out / PICTURES / name, with_boxes(photo, size, shown, model.dataset_meta))
    write_json(out / DETECTIONS_FILE, _coco_file(names, images, annotations))
    return Counter(names[item["category_id"] - 1] for item in annotations), failures
