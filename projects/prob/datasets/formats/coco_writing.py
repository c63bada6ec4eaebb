"""COCO JSON in the form that CVAT, FiftyOne, Roboflow and supervision all read."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...files import JsonList, json_list, writing_atomically
from .coco import PARTLY_LABELLED
from .records import ImageRecord


def coco_header(names: Sequence[str], info: dict[str, Any]) -> dict[str, Any]:
    """All of a file but its images and boxes. Category ids count from 1, since CVAT reads 0 as no label."""
    categories = [{"id": index, "name": name} for index, name in enumerate(names, start=1)]
    return {"info": info, "licenses": [], "categories": categories}


def coco_box(
    box_id: int, image_id: int | str, label: int, box: Sequence[float], crowd: bool = False
) -> dict[str, Any]:
    """An entry of ``annotations``. ``box`` is x1 y1 x2 y2, and ``label`` indexes the file's names."""
    x1, y1, x2, y2 = box
    return {
        "id": box_id,
        "image_id": image_id,
        "category_id": label + 1,
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "area": (x2 - x1) * (y2 - y1),
        "iscrowd": int(crowd),
        "segmentation": [],
    }


class CocoWriter:
    """Takes images and their boxes one at a time. Get one from ``writing_coco``."""

    def __init__(self, boxes: JsonList) -> None:
        self.boxes, self.images = boxes, list[dict[str, Any]]()

    def add_image(
        self, image_id: int | str, file_name: str, width: int, height: int, **more: Any
    ) -> dict[str, Any]:
        """Returns its entry, which has the keys ``more`` too."""
        self.images.append({"id": image_id, "file_name": file_name, "width": width, "height": height, **more})
        return self.images[-1]

    def add_box(self, label: int, box: Sequence[float], crowd: bool = False, **more: Any) -> None:
        """A ``coco_box`` of the last image, with the keys ``more`` too."""
        self.boxes.append(coco_box(self.boxes.length + 1, self.images[-1]["id"], label, box, crowd) | more)


@contextmanager
def writing_coco(path: Path, names: Sequence[str], info: dict[str, Any]) -> Iterator[CocoWriter]:
    """The file is whole or absent."""
    header = json.dumps(coco_header(names, info))
    with writing_atomically(path) as file:
        file.write(f'{header.removesuffix("}")}, "annotations": '.encode())
        with json_list(file) as boxes:
            writer = CocoWriter(boxes)
            yield writer
        file.write(f', "images": {json.dumps(writer.images, indent=1)}}}\n'.encode())


def write_coco(path: Path, images: Sequence[ImageRecord], info: dict[str, Any] | None = None) -> None:
    """A dataset of images that lie below the file's folder."""
    names = sorted({item.name for image in images for item in image.objects})
    labels = {name: label for label, name in enumerate(names)}
    with writing_coco(path, names, info or {}) as writer:
        for image in images:
            name, flags = (
                image.path.relative_to(path.parent).as_posix(),
                {PARTLY_LABELLED: True} if image.is_partial else {},
            )
            writer.add_image(image.id, name, image.width, image.height, **flags)
            for item in image.objects:
                writer.add_box(labels[item.name], item.box, item.crowd)
