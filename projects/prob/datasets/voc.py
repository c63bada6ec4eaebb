"""PASCAL VOC's layout: ``Annotations/``, ``JPEGImages/`` and ``ImageSets/Main/``."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from ..errors import InputError
from .records import IMAGE_SUFFIXES, Annotations, ImageRecord, LabelledObject, choose_split, image_size


def find_voc_root(path: Path) -> Path | None:
    candidates = (path, path / "VOC2007", path / "VOCdevkit" / "VOC2007")
    # Listing the folder keeps the match exact where the file system ignores case: COCO has `annotations`.
    return next((root for root in candidates if any(f.name == "Annotations" for f in root.glob("A*"))), None)


def read_voc(root: Path, split: str | None) -> Annotations:
    """``split`` names a list in ``ImageSets/Main`` or is the path of one. Without lists, read every file."""
    annotation_files = _files_by_id(root / "Annotations", (".xml",))
    image_files = _files_by_id(root / "JPEGImages", IMAGE_SUFFIXES)
    lists = {path.stem: path for path in (root / "ImageSets" / "Main").glob("*.txt")}
    if split is None and not lists:
        annotations, ids = Annotations(root), sorted(annotation_files)
    else:
        listed = Path(split) if split and Path(split).is_file() else choose_split(root, lists, split)
        annotations, ids = Annotations(listed), _read_ids(listed)
    for image_id, repeats in Counter(ids).items():
        if image_id not in annotation_files:
            raise InputError(
                f"{annotations.source} lists {image_id!r}, but {root}/Annotations has no such XML."
            )
        # The id finds the image, since <filename> is often stale.
        image_path = image_files.get(image_id, root / "JPEGImages" / f"{image_id}.jpg")
        try:
            xml = ElementTree.parse(annotation_files[image_id])
            size = image_size(image_path, xml.findtext("size/width"), xml.findtext("size/height"))
            objects = annotations.usable(map(_read_object, xml.findall("object")), *size)
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"{annotation_files[image_id]} is not a usable annotation: {error}.") from error
        annotations.images.append(ImageRecord(image_id, image_path, *size, objects, repeats))
    return annotations


def _files_by_id(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    paths = [path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes]
    paths.sort(key=lambda path: suffixes.index(path.suffix.lower()), reverse=True)  # the first suffix wins
    start = len(folder.parts)
    return {"/".join((*path.parts[start:-1], path.stem)): path for path in paths}


def _read_ids(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def _read_object(node: ElementTree.Element) -> LabelledObject:
    def text(parent: ElementTree.Element | None, tag: str) -> str:
        if parent is None or not (value := parent.findtext(tag, "").strip()):
            raise ValueError(f"an object has no <{tag}>")
        return value

    box = node.find("bndbox")
    x1, y1, x2, y2 = (float(text(box, tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
    # VOC counts from 1 and includes the last pixel. A lone point is a stray click, and keeps its zero area.
    first_pixel = 0 if (x1, y1) == (x2, y2) else 1
    difficult = node.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
    return LabelledObject(text(node, "name"), (x1 - first_pixel, y1 - first_pixel, x2, y2), difficult)
