"""The exemplar images in a model's folder, which let it be taught without its old datasets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from ...datasets.formats.coco_writing import write_coco
from ...datasets.formats.records import ImageRecord
from ...datasets.images.pixels import as_image, read_pixels, save_image, size_within
from ...datasets.reading import read_annotations
from ...engine.checkpoints import MODEL_FILE
from ...files import check_format_version, read_json, write_atomically

FORMAT_VERSION = 1
EXEMPLARS = "exemplars"
_LABELS = "instances_exemplars.json"


def save_exemplars(
    folder: Path, earlier: Sequence[ImageRecord], new: Sequence[ImageRecord], side: int
) -> None:
    """As a COCO dataset. The new ones are shrunk to twice the model's ``side``, and lose their metadata."""
    saved = []
    for number, image in enumerate([*earlier, *new], start=1):
        path = folder / EXEMPLARS / "images" / f"{number}.jpg"
        if number <= len(earlier):  # compressing them again would wear them down
            write_atomically(path, image.path.read_bytes())
            size = image.width, image.height
        else:
            pixels = read_pixels(image.path)
            size = size_within(pixels, 2 * side)
            save_image(path, as_image(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)))
        saved.append(replace(image.resized(path, *size), id=str(number)))
    write_coco(folder / EXEMPLARS / _LABELS, saved, {"format_version": FORMAT_VERSION})


def load_exemplars(model: Path) -> list[ImageRecord]:
    """Those of a model's folder, or of its file there. A model that came as a file alone has none."""
    labels = (model.parent if model.name == MODEL_FILE else model) / EXEMPLARS / _LABELS
    if not labels.is_file():
        return []
    images = read_annotations(labels).images
    check_format_version(labels, read_json(labels).get("info", {}).get("format_version"), FORMAT_VERSION)
    return images
