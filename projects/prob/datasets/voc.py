"""PASCAL VOC's layout: ``Annotations/``, ``JPEGImages/`` and ``ImageSets/Main/``."""

import os
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from ..errors import InputError
from .records import (
    IMAGE_SUFFIXES,
    Annotations,
    ImageRecord,
    LabelledObject,
    Problem,
    choose_split,
    image_size,
)

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_voc_root(path: Path) -> Path | None:
    candidates = (path, path / "VOC2007", path / "VOCdevkit" / "VOC2007")
    # Listing the folder keeps the match exact where the file system ignores case: COCO has `annotations`.
    return next((root for root in candidates if any(f.name == "Annotations" for f in root.glob("A*"))), None)


def find_voc_splits(root: Path) -> dict[str, Path]:
    """Beside its splits, VOC has a list for each class, which gives every image a -1, 0 or 1."""

    def is_split(path: Path) -> bool:
        with path.open("rb") as file:
            return not re.fullmatch(rb"\S+( -1|  [01])\s*", file.readline())

    return {path.stem: path for path in (root / "ImageSets" / "Main").glob("*.txt") if is_split(path)}


def read_voc(root: Path, split: str | None) -> Annotations:
    """``split`` names a list in ``ImageSets/Main`` or is the path of one. Without lists, read every file."""
    xml_folder, image_folder = root / "Annotations", root / "JPEGImages"
    annotation_files = _files_by_id(xml_folder, (".xml",))
    image_files = _files_by_id(image_folder, IMAGE_SUFFIXES)
    lists = find_voc_splits(root)
    if split is None and not lists:
        annotations, ids = Annotations(root), sorted(annotation_files)
    else:
        listed = Path(split) if split and Path(split).is_file() else choose_split(root, lists, split)
        annotations, ids = Annotations(listed), _read_ids(listed)
    for image_id, repeats in Counter(ids).items():
        if image_id not in annotation_files:
            message = f"{annotations.source} lists {image_id!r}, but {xml_folder} has no such XML."
            annotations.problems.append(Problem(annotations.source, message))
            continue
        # The id finds the image, since <filename> is often stale.
        image_path = image_folder / image_files.get(image_id, f"{image_id}.jpg")
        xml_path = f"{xml_folder}/{annotation_files[image_id]}"
        try:
            with open(xml_path, "rb", buffering=0) as file:  # noqa: PTH123
                xml = ElementTree.fromstring(file.read())
            sides = next(iter(xml.findall("size")), xml)
            size = image_size(image_path, sides.findtext("width"), sides.findtext("height"))
            objects = annotations.usable(map(_read_object, xml.findall("object")), *size, xml_path)
        except (ElementTree.ParseError, ValueError) as error:
            annotations.problems.append(
                Problem(Path(xml_path), f"{xml_path} is not a usable annotation: {error}.")
            )
        except InputError as error:
            annotations.problems.append(Problem(image_path, str(error)))
        else:
            annotations.images.append(ImageRecord(image_id, image_path, *size, objects, repeats))
    return annotations


def _files_by_id(folder: Path, suffixes: tuple[str, ...]) -> dict[str, str]:
    """Names below ``folder``, as text: a ``Path`` for each of 100,000 files takes seconds."""
    found = []
    for parent, _, names in os.walk(folder):
        below = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in names:
            stem, suffix = os.path.splitext(below + name)  # noqa: PTH122
            if suffix.lower() in suffixes and not name.startswith("."):
                found.append((suffixes.index(suffix.lower()), stem, stem + suffix))
    return {stem: name for _, stem, name in sorted(found, reverse=True)}  # the first suffix wins


def _read_ids(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def _read_object(node: ElementTree.Element) -> LabelledObject:
    name, box = node.findtext("name", "").strip(), node.find("bndbox")
    corners = [box.findtext(tag, "").strip() for tag in _CORNERS] if box is not None else [""]
    if not (name and all(corners)):
        raise ValueError(f"an object has no <{_CORNERS[corners.index('')] if name else 'name'}>")
    x1, y1, x2, y2 = map(float, corners)
    # VOC counts from 1 and includes the last pixel. A lone point is a stray click, and keeps its zero area.
    first_pixel = 0 if x1 == x2 and y1 == y2 else 1
    difficult = node.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
    return LabelledObject(name, (x1 - first_pixel, y1 - first_pixel, x2, y2), difficult)
