"""PASCAL VOC's XML files, in the devkit's layout or a labelling tool's."""

import re
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from ..classes import class_name
from ..errors import InputError
from ..files import read_lines, refuse_oversized
from .records import (
    IMAGE_SUFFIXES,
    Annotations,
    ImageRecord,
    LabelledObject,
    Problem,
    Splits,
    files_below,
    image_size,
)

_IMAGE_FOLDERS = ("JPEGImages", "images", "Images")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_voc_splits(path: Path, named: str | None = None, loose: bool = False) -> Splits:
    """A split is a list in ``ImageSets/Main``, or the list at the path ``named``.

    ``loose`` also takes what labelling tools write: XML files beside their images, in one folder or in one
    for each split.
    """
    for root in (path, path / "VOC2007", path / "VOCdevkit" / "VOC2007"):
        # Listing the folder keeps the match exact where the file system ignores case: COCO has `annotations`.
        for folder in root.glob("[Aa]nnotations"):
            if folder.name == "Annotations" or (loose and _holds_xml(folder)):
                images = next((root / name for name in _IMAGE_FOLDERS if (root / name).is_dir()), None)
                lists = {file.stem: file for file in root.glob("ImageSets/Main/*.txt") if _is_split(file)}
                if named and Path(named).is_file():
                    lists[named] = Path(named)
                read = partial(read_voc, folder, images or root / _IMAGE_FOLDERS[0])
                return {name: partial(read, file) for name, file in lists.items()} or {None: read}
    if not loose:
        return {}
    folders = {None: path} if _holds_xml(path) else {f.name: f for f in path.iterdir() if _holds_xml(f)}
    return {name: partial(read_voc, folder, folder) for name, folder in folders.items()}


def _holds_xml(folder: Path) -> bool:
    return any(folder.glob("[!.]*.[Xx][Mm][Ll]"))


def _is_split(path: Path) -> bool:
    """Beside its splits, VOC has a list for each class, which gives every image a -1, 0 or 1."""
    with path.open("rb") as file:
        return not re.fullmatch(rb"\S+( -1|  [01])\s*", file.readline())


def read_voc(xml_folder: Path, image_folder: Path, listed: Path | list[str] | None = None) -> Annotations:
    """``listed`` is the ids, or the file that holds them. By default every XML file is read."""
    annotation_files = _files_by_id(xml_folder, (".xml",))
    image_files = _files_by_id(image_folder, IMAGE_SUFFIXES)
    annotations = Annotations(listed if isinstance(listed, Path) else xml_folder)
    ids = read_lines(listed) if isinstance(listed, Path) else listed
    if ids is None:
        ids = sorted(name.rpartition(".")[0] for name in annotation_files.values())
    for image_id, repeats in Counter(ids).items():
        key = unicodedata.normalize("NFC", image_id)
        if key not in annotation_files:
            message = f"{annotations.source} lists {image_id!r}, but {xml_folder} has no such XML."
            annotations.problems.append(Problem(annotations.source, message))
            continue
        # The id finds the image, since <filename> is often stale.
        image_path = image_folder / image_files.get(key, f"{image_id}.jpg")
        xml_path = f"{xml_folder}/{annotation_files[key]}"
        try:
            refuse_oversized(xml_path)
            with open(xml_path, "rb", buffering=0) as file:  # noqa: PTH123
                xml = ElementTree.fromstring(file.read())
            sides = next(iter(xml.findall("size")), xml)
            size = image_size(image_path, sides.findtext("width"), sides.findtext("height"))
            objects = annotations.usable(map(_read_object, xml.findall("object")), *size, xml_path)
        except InputError as error:
            annotations.problems.append(Problem(image_path, str(error)))
        except (ElementTree.ParseError, ValueError, OverflowError) as error:
            annotations.problems.append(
                Problem(Path(xml_path), f"{xml_path} is not a usable annotation: {error}.")
            )
        else:
            annotations.images.append(ImageRecord(image_id, image_path, *size, objects, repeats))
    return annotations


def _files_by_id(folder: Path, suffixes: tuple[str, ...]) -> dict[str, str]:
    """Of two files with one id, that with the earlier suffix."""
    names = [name.rpartition(".") for name in files_below(folder, suffixes)]
    names.sort(key=lambda name: suffixes.index(f".{name[2].lower()}"), reverse=True)
    return {unicodedata.normalize("NFC", name[0]): "".join(name) for name in names}


def _read_object(node: ElementTree.Element) -> LabelledObject:
    name, box = class_name(node.findtext("name", "")), node.find("bndbox")
    corners = [box.findtext(tag, "").strip() for tag in _CORNERS] if box is not None else [""]
    if not (name and all(corners)):
        raise ValueError(f"an object has no <{_CORNERS[corners.index('')] if name else 'name'}>")
    x1, y1, x2, y2 = map(float, corners)
    # VOC counts from 1 and includes the last pixel. A lone point is a stray click, and keeps its zero area.
    first_pixel = 0 if x1 == x2 and y1 == y2 else 1
    difficult = node.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
    return LabelledObject(name, (x1 - first_pixel, y1 - first_pixel, x2, y2), difficult)
