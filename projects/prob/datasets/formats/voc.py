"""PASCAL VOC's XML files, in the devkit's layout or a labelling tool's."""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from ...classes import class_name
from ...errors import InputError
from ...files import read_lines, refuse_oversized
from ...outputs import our_outputs
from ..images.pixels import IMAGE_SUFFIXES
from .folders import files_below, only_one
from .records import Annotations, ImageRecord, LabelledObject, Split, Splits, image_size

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
                files = root.glob("ImageSets/Main/*.[Tt][Xx][Tt]")
                lists = {file.stem: file for file in files if _is_split(file, folder)}
                if named and Path(named).is_file():
                    lists[named] = Path(named)
                read = partial(read_voc, folder, images or root / _IMAGE_FOLDERS[0])
                splits: Splits = {name: Split(folder, partial(read, file)) for name, file in lists.items()}
                return splits or {None: Split(folder, read)}
    if not loose:
        return {}
    folders = {None: path} if _holds_xml(path) else {f.name: f for f in path.glob("[!.]*/") if _holds_xml(f)}
    return {name: Split(folder, partial(read_voc, folder, folder)) for name, folder in folders.items()}


def _holds_xml(folder: Path) -> bool:
    ours = our_outputs(folder, (".xml",))
    return any(path not in ours for path in folder.glob("[!.]*.[Xx][Mm][Ll]"))


def _is_split(path: Path, xml_folder: Path) -> bool:
    """Beside the splits, VOC and VoTT write a list for each class, which gives every image a -1, 0 or 1."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(200).strip()
    if not first:  # of a class that one split lacks
        return not path.stem.endswith(("_train", "_val"))
    return not re.fullmatch(r".+\s(-1|0|1)", first) or (xml_folder / f"{first}.xml").is_file()


def read_voc(xml_folder: Path, image_folder: Path, listed: Path | list[str] | None = None) -> Annotations:
    """``listed`` is the ids, or the file that holds them. By default every XML file is read."""
    annotations = Annotations(listed if isinstance(listed, Path) else xml_folder)
    annotation_files = _files_by_id(xml_folder, (".xml",), annotations)
    image_files = _files_by_id(image_folder, IMAGE_SUFFIXES, annotations)
    ids = read_lines(listed) if isinstance(listed, Path) else listed
    if ids is None:
        ids = sorted(names[0].rpartition(".")[0] for names in annotation_files.values())
    for image_id, repeats in Counter(ids).items():
        key = unicodedata.normalize("NFC", image_id)
        # The id finds the image, since <filename> is often stale.
        images = image_files.get(key, [f"{image_id}.jpg"])
        image_path = image_folder / images[0]
        if key not in annotation_files:
            if key in image_files:
                annotations.note(image_path, f"{image_path} has no XML file, and is left out.")
            else:
                message = f"{annotations.source} lists {image_id!r}, but {xml_folder} has no such XML."
                annotations.fault(annotations.source, message)
            continue
        xml_path = f"{xml_folder}/{annotation_files[key][0]}"
        try:
            refuse_oversized(xml_path)
            with open(xml_path, "rb", buffering=0) as file:  # noqa: PTH123
                xml = ElementTree.fromstring(file.read())
            if len(images) > 1:
                written = [name for name in images if Path(name).name == xml.findtext("filename", "").strip()]
                guesses = (image_folder / name for name in written or images)
                image_path = only_one(f"The image of {xml_path}", guesses) or image_path
            sides = next(iter(xml.findall("size")), xml)
            size = image_size(image_path, sides.findtext("width"), sides.findtext("height"))
            objects = annotations.usable(map(_read_object, xml.findall("object")), *size, xml_path)
        except InputError as error:
            annotations.fault(image_path, str(error))
        except (ElementTree.ParseError, ValueError, OverflowError) as error:
            annotations.fault(xml_path, f"{xml_path} is not a usable annotation: {error}.")
        else:
            annotations.images.append(ImageRecord(image_id, image_path, *size, objects, repeats))
    return annotations


def _files_by_id(folder: Path, suffixes: tuple[str, ...], annotations: Annotations) -> dict[str, list[str]]:
    if not folder.exists():  # scoring a file of detections needs no images
        return {}
    listing, by_id = files_below(folder, suffixes), defaultdict(list)
    annotations.problems += listing.problems
    for name in listing.names:
        by_id[unicodedata.normalize("NFC", name.rpartition(".")[0])].append(name)
    return by_id


def _read_object(node: ElementTree.Element) -> LabelledObject:
    name, box = class_name(node.findtext("name", "")), node.find("bndbox")
    corners = [box.findtext(tag, "").strip() for tag in _CORNERS] if box is not None else [""]
    if not (name and all(corners)):
        raise ValueError(f"an object has no <{_CORNERS[corners.index('')] if name else 'name'}>")
    x1, y1, x2, y2 = map(float, corners)
    # VOC counts from 1 and includes the last pixel. A lone point is a stray click, and keeps its zero area.
    if x1 != x2 or y1 != y2:
        x1, x2 = (x1 - 1, x2) if x1 <= x2 else (x1, x2 - 1)
        y1, y2 = (y1 - 1, y2) if y1 <= y2 else (y1, y2 - 1)
    difficult = node.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
    return LabelledObject(name, (x1, y1, x2, y2), difficult)
