"""COCO JSON."""

from functools import partial
from pathlib import Path
from typing import Any

from ..classes import class_name
from ..errors import InputError
from ..files import read_json
from .records import Annotations, Box, ImageRecord, LabelledObject, Splits, as_on_disk, image_size

_ROBOFLOW = "_annotations.coco.json"
_USUAL_FILES = (
    "instances_*.json",
    "annotations/instances_*.json",
    _ROBOFLOW,
    f"*/{_ROBOFLOW}",
    "result.json",
)


def find_coco_splits(root: Path, loose: bool = False) -> Splits:
    """The files of COCO and CVAT, Roboflow and Label Studio. With ``loose``, any JSON file is a split."""
    patterns = ("[!.]*.json", "[Aa]nnotations/[!.]*.json") if loose else _USUAL_FILES
    files = (path for pattern in patterns for path in root.glob(pattern))
    return {coco_split_name(path): partial(read_coco, path) for path in files}


def coco_split_name(path: Path) -> str:
    return path.absolute().parent.name if path.name == _ROBOFLOW else path.stem.removeprefix("instances_")


def read_coco(path: Path) -> Annotations:
    content = read_json(path, _without_mask)
    try:
        return _parse(path, content)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file: an entry has no {error}.") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = "a name or a number is null" if "NoneType" in str(error) else error
        raise InputError(f"{path} is not a usable COCO file: {cause}.") from error


def corners(bbox: list[float]) -> Box:
    x, y, width, height = map(float, bbox)
    return x, y, x + width, y + height


def names_by_id(categories: list[dict]) -> dict[str, str]:
    names = {str(category["id"]): class_name(str(category["name"])) for category in categories}
    if len(names) < len(categories):
        raise ValueError("two categories share an id")
    return names


def _without_mask(entry: dict) -> dict:
    """Masks are most of COCO's size. Dropped as they are parsed, they never fill the memory."""
    entry.pop("segmentation", None)
    return entry


def _image_paths(path: Path, images: list[dict]) -> list[Path]:
    """COCO files do not say where their images are, so try the usual places, most specific first."""
    split, here, above = coco_split_name(path), path.parent, path.absolute().parent.parent
    folders = [here / split, here / "images", here, above / split, above / "images" / split, above / "images"]
    names = [image["file_name"].replace("\\", "/") for image in images]
    # `prob detect` and its review page add each photo's `path`, since their files lie far from them.
    whole = [str(image.get("path") or name) for image, name in zip(images, names, strict=True)]
    # Label Studio writes a path into its own storage, and exports the image under the last part of it.
    bare = [name.rpartition("/")[2] for name in names]
    tries = [(folder, names) for folder in folders] + [(here, whole)]
    if len(set(bare)) == len(set(names)):
        tries += [(folder, bare) for folder in folders]
    step = len(names) // 20 + 1
    found = [sum(as_on_disk(folder / name).is_file() for name in listed[::step]) for folder, listed in tries]
    usual = above / split if here.name == "annotations" else here
    folder, listed = tries[found.index(max(found))] if any(found) else (usual, whole)
    return [as_on_disk(folder / name) for name in listed]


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

    for image, image_path in zip(content["images"], _image_paths(path, content["images"]), strict=True):
        image_id = str(image["id"])
        size = image_size(image_path, image.get("width"), image.get("height"))
        annotations.images.append(
            ImageRecord(image_id, image_path, *size, annotations.usable(objects[image_id], *size, image_path))
        )
    return annotations
