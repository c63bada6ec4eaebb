"""COCO JSON."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import read_json
from .records import Annotations, Box, ImageRecord, LabelledObject, image_size


def find_coco_splits(root: Path) -> dict[str, Path]:
    """The annotation files under ``root`` by split: ``[annotations/]instances_SPLIT.json``."""
    files = [*root.glob("instances_*.json"), *root.glob("annotations/instances_*.json")]
    return {_split_name(path): path for path in files}


def read_coco(path: Path) -> Annotations:
    content = read_json(path, _without_mask)
    try:
        return _parse(path, content)
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file: an entry has no {error}.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a usable COCO file: {error}.") from error


def corners(bbox: list[float]) -> Box:
    x, y, width, height = map(float, bbox)
    return x, y, x + width, y + height


def names_by_id(categories: list[dict]) -> dict[str, str]:
    names = {str(category["id"]): str(category["name"]).strip() for category in categories}
    if len(names) < len(categories):
        raise ValueError("two categories share an id")
    return names


def _without_mask(entry: dict) -> dict:
    """Masks are most of COCO's size. Dropped as they are parsed, they never fill the memory."""
    entry.pop("segmentation", None)
    return entry


def _split_name(path: Path) -> str:
    return path.stem.removeprefix("instances_")


def _image_folder(path: Path, file_names: list[str]) -> Path:
    """COCO files do not say where their images are, so try the usual places, most specific first."""
    split, here, above = _split_name(path), path.parent, path.absolute().parent.parent
    folders = [here / split, here / "images", here, above / split, above / "images" / split, above / "images"]
    holds_images = (
        folder for folder in folders if any((folder / name).is_file() for name in file_names[:20])
    )
    return next(holds_images, above / split if here.name == "annotations" else here)


def _parse(path: Path, content: Any) -> Annotations:
    annotations = Annotations(path, categories=names_by_id(content["categories"]))
    objects: dict[str, list[LabelledObject]] = {str(image["id"]): [] for image in content["images"]}
    if len(objects) < len(content["images"]):
        raise ValueError("two images share an id")
    for entry in content["annotations"]:
        image_id, category_id = str(entry["image_id"]), str(entry["category_id"])
        if image_id not in objects or category_id not in annotations.categories:
            raise ValueError(f"a box has image {image_id} and category {category_id}, but one is not listed")
        name, crowd = annotations.categories[category_id], bool(int(entry.get("iscrowd") or 0))
        objects[image_id].append(LabelledObject(name, corners(entry["bbox"]), False, crowd))

    file_names = [image["file_name"].replace("\\", "/") for image in content["images"]]
    folder = _image_folder(path, file_names)
    for image, file_name in zip(content["images"], file_names, strict=True):
        image_id, image_path = str(image["id"]), folder / file_name
        size = image_size(image_path, image.get("width"), image.get("height"))
        annotations.images.append(
            ImageRecord(image_id, image_path, *size, annotations.usable(objects[image_id], *size, image_path))
        )
    return annotations
