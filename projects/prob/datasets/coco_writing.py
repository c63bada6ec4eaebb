"""COCO JSON in the form that CVAT, FiftyOne, Roboflow and supervision all read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..files import write_json
from .coco import PARTLY_LABELLED
from .records import ImageRecord


def coco_header(names: Sequence[str], info: dict[str, Any]) -> dict[str, Any]:
    """Ids count from 1, since CVAT reads 0 as no label."""
    categories = [{"id": index, "name": name} for index, name in enumerate(names, start=1)]
    return {"info": info, "licenses": [], "categories": categories}


def coco_image(image_id: int | str, file_name: str, width: int, height: int) -> dict[str, Any]:
    return {"id": image_id, "file_name": file_name, "width": width, "height": height}


def coco_box(
    box_id: int, image_id: int | str, label: int, box: Sequence[float], crowd: bool = False
) -> dict[str, Any]:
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


def write_coco(path: Path, images: Sequence[ImageRecord], info: dict[str, Any] | None = None) -> None:
    """For images that lie below the file's folder."""
    objects = [(image.id, item) for image in images for item in image.objects]
    labels = {name: label for label, name in enumerate(sorted({item.name for _, item in objects}))}
    content = coco_header(list(labels), info or {})
    content["images"] = [
        coco_image(image.id, image.path.relative_to(path.parent).as_posix(), image.width, image.height)
        | ({PARTLY_LABELLED: True} if image.is_partial else {})
        for image in images
    ]
    content["annotations"] = [
        coco_box(box_id, image_id, labels[item.name], item.box, item.crowd)
        for box_id, (image_id, item) in enumerate(objects, start=1)
    ]
    write_json(path, content)
