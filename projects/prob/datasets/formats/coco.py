"""COCO JSON, and LVIS's variant of it."""

import math
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ...classes import class_name
from ...errors import InputError
from ...files import MOST_JSON_BYTES, read_json, refuse_oversized
from ...outputs import our_outputs
from .folders import Finder, only_one
from .records import Annotations, Box, ImageRecord, LabelledObject, Split, Splits, image_size

REVIEW_DESCRIPTION = "Boxes found by a model, and named by a user. Other objects are not labelled."
PARTLY_LABELLED = "partly_labelled"  # a key of an image
_KEYS = {"annotations", "categories"}
_ROBOFLOW = "_annotations.coco.json"
_USUAL_FILES = (
    "instances_*.json",
    "annotations/instances_*.json",
    _ROBOFLOW,
    f"*/{_ROBOFLOW}",
    "result.json",
)


def find_coco_splits(root: Path, loose: bool = False) -> Splits:
    """The files of COCO and CVAT, Roboflow and Label Studio. With ``loose``, any with COCO's keys."""
    patterns = ("[!.]*.[Jj][Ss][Oo][Nn]", "[Aa]nnotations/[!.]*.[Jj][Ss][Oo][Nn]") if loose else _USUAL_FILES
    files = [path for pattern in patterns for path in sorted(root.glob(pattern))]
    if loose:
        keys, ours = {path: json_keys(path) for path in files}, our_outputs(root, (".json",))
        # A damaged file stays a split, so that it is reported, unless it lies among LabelMe's.
        damaged = set() if any("shapes" in (some or ()) for some in keys.values()) else _KEYS
        files = [path for path, some in keys.items() if _KEYS & (damaged if some is None else some)]
        files = [path for path in files if path not in ours] or files
    by_name: dict[str, Path] = {}
    for path in files:
        name = coco_split_name(path)
        by_name[name] = only_one(f"The split {name!r}", [by_name.get(name), path]) or path
    return {name: Split(path, partial(read_coco, path)) for name, path in by_name.items()}


def json_keys(path: Path) -> set[str] | None:
    """Those at the file's top level. ``None`` if it is damaged."""
    refuse_oversized(path, MOST_JSON_BYTES)
    try:
        return set(msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw]))
    except msgspec.ValidationError:  # a list
        return set()
    except (msgspec.DecodeError, RecursionError):  # the standard parser is slower, and takes more
        with suppress(InputError):
            return set(content) if isinstance(content := read_json(path), dict) else set()
    return None


def coco_split_name(path: Path) -> str:
    """The split that a COCO file stands for, by its name or its folder's."""
    if path.name == _ROBOFLOW:
        return path.absolute().parent.name
    return re.sub(r"^(instances|lvis_v[\d.]+)_", "", path.stem)


def read_coco(path: Path) -> Annotations:
    """One COCO or LVIS file, with its images found on disk."""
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


def names_by_id(categories: list[dict]) -> dict[str, str]:
    """A name that is null or absent is empty."""
    names = {
        str(category["id"]): "" if category.get("name") is None else class_name(str(category["name"]))
        for category in categories
    }
    if len(names) < len(categories):
        raise ValueError("two categories share an id")
    return names


def _without_mask(entry: dict) -> dict:
    """Masks are most of COCO's size. Dropped as they are parsed, they never fill the memory."""
    entry.pop("segmentation", None)
    return entry


def _box(entry: dict) -> Box:
    x, y, width, height = map(float, entry["bbox"])
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and (degrees := float(attributes.get("rotation") or 0)):
        # CVAT gives the rectangle before it was turned about its centre.
        cos, sin = (abs(ratio(math.radians(degrees))) for ratio in (math.cos, math.sin))
        across, down = (round(a * cos + b * sin, 6) for a, b in ((width, height), (height, width)))
        x, y, width, height = x + (width - across) / 2, y + (height - down) / 2, across, down
    return x, y, x + width, y + height


def _file_name(image: dict) -> str:
    if "file_name" not in image and "coco_url" in image:  # ends in val2017/NAME, as COCO's folders do
        return "/".join(urlsplit(image["coco_url"]).path.split("/")[-2:])
    return image["file_name"].replace("\\", "/")


def _image_paths(path: Path, images: list[dict]) -> list[Path]:
    """What the file says wins. It seldom says where its images are, so the usual folders come next."""
    finder, here, names = Finder(), path.parent, list(map(_file_name, images))
    # `prob detect` and its review page add each photo's `path`, since their files lie far from them.
    whole = [str(image.get("path") or name) for image, name in zip(images, names, strict=True)]
    if any(finder.find(here, str(image["path"])) for image in images if image.get("path")):
        return [Path(finder.find(here, name) or here / name) for name in whole]

    written = [finder.find(here, name) for name in names]
    guesses = [] if all(written) else _guesses(path, names, sum(map(bool, written)), finder)
    usual = path.absolute().parent.parent / coco_split_name(path) if here.name == "annotations" else here
    return [
        Path(found or only_one(f"{path}: {name}", others) or usual / name)
        for name, found, *others in zip(whole, written, *guesses, strict=True)
    ]


def _guesses(path: Path, names: list[str], to_beat: int, finder: Finder) -> list[list[str | None]]:
    """The images as found in each of the folders that hold most of them."""
    split, here, above = coco_split_name(path), path.parent, path.absolute().parent.parent
    folders = [here, here / split, here / "images", here / "images" / split, here / "data"]
    folders += [above / split, above / "images" / split, above / "images"]
    folders += [above] * all("/" in name for name in names)
    # Label Studio writes a path into its own storage, and exports the image under the last part of it.
    bare = [name.rpartition("/")[2] for name in names]
    for listed in (names, bare) if len(set(bare)) == len(set(names)) and not to_beat else (names,):
        found = [[finder.find(folder, name) for name in listed] for folder in folders if folder.is_dir()]
        counts = [sum(map(bool, paths)) for paths in found]
        if max(counts) > to_beat:
            return [paths for paths, count in zip(found, counts, strict=True) if count == max(counts)]
    return []


def _parse(path: Path, content: Any) -> Annotations:
    annotations = Annotations(path, categories=names_by_id(content["categories"]))
    is_review = (
        isinstance(info := content.get("info"), dict) and info.get("description") == REVIEW_DESCRIPTION
    )
    objects: dict[str, list[LabelledObject]] = {str(image["id"]): [] for image in content["images"]}
    if len(objects) < len(content["images"]):
        raise ValueError("two images share an id")
    for entry in content["annotations"]:
        image_id, category_id = str(entry["image_id"]), str(entry["category_id"])
        if image_id not in objects or category_id not in annotations.categories:
            raise ValueError(f"a box has image {image_id} and category {category_id}, but one is not listed")
        name, crowd = annotations.categories[category_id], bool(int(entry.get("iscrowd") or 0))
        if not name:
            raise ValueError(f"category {category_id} has boxes, but its name is null or empty")
        if entry.get("bbox"):
            objects[image_id].append(LabelledObject(name, _box(entry), False, crowd))
        else:
            which = f"annotation {entry.get('id', '')} (a {name} in image {image_id})"
            annotations.note(path, f"{path}: {which} has no bbox, and is dropped.")

    for image, image_path in zip(content["images"], _image_paths(path, content["images"]), strict=True):
        image_id = str(image["id"])
        if "file_size" in image and image_path.is_file() and image_path.stat().st_size != image["file_size"]:
            annotations.fault(
                image_path,
                f"{image_path} is another photo than {path} is about: it has another `file_size`. Put the "
                "file in the folder of its own photos or, if only their metadata changed, remove the key.",
            )
        size = image_size(image_path, image.get("width"), image.get("height"))
        usable = annotations.usable(objects[image_id], *size, image_path)
        # LVIS labels only some of its classes in each image.
        is_partial = is_review or bool(image.get(PARTLY_LABELLED)) or "not_exhaustive_category_ids" in image
        annotations.images.append(ImageRecord(image_id, image_path, *size, usable, is_partial=is_partial))
    return annotations
