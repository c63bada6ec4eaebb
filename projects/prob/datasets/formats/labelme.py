"""LabelMe's layout: a JSON file of shapes for each image."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...classes import class_name
from ...errors import InputError
from ...files import read_json
from ..images.pixels import IMAGE_SUFFIXES
from .coco import json_keys
from .folders import Finder, files_below, only_one
from .records import Annotations, ImageRecord, LabelledObject, Split, Splits, box_around, image_size

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def find_labelme_splits(path: Path) -> Splits:
    """One file, a folder of them, or a folder for each split."""
    if _holds_shapes(path):
        return {None: Split(path, partial(_read, path))}
    folders = list(filter(_holds_shapes, path.glob("[!.]*/")))
    return {folder.name: Split(folder, partial(_read, folder, f"{folder.name}/")) for folder in folders}


def _holds_shapes(path: Path) -> bool:
    files = [path] if path.is_file() else path.glob("[!.]*.[Jj][Ss][Oo][Nn]")
    return any(_is_small(file) and "shapes" in (json_keys(file) or ()) for file in files)


def _is_small(file: Path) -> bool:
    """It may hold its image, but is far smaller than a large COCO file, which would be parsed twice."""
    return file.stat().st_size < 50 * 10**6


def _read(source: Path, id_prefix: str = "") -> Annotations:
    annotations, finder = Annotations(source), Finder()
    folder, names = source.parent, [source.name]
    if source.is_dir():
        folder, (names, annotations.problems) = source, files_below(source, (".json",))
    for name in names:
        file = folder / name
        try:
            content = read_json(file)
            if not (isinstance(content, dict) and "shapes" in content):
                annotations.note(file, f"{file} has no LabelMe shapes, and is not used.")
                continue
            image = _image_of(file, str(content.get("imagePath") or ""), finder)
            size = image_size(image, content.get("imageWidth"), content.get("imageHeight"))
            objects = annotations.usable(_objects(content["shapes"], file, annotations), *size, file)
        except InputError as error:
            annotations.fault(file, str(error))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"a shape has no {error}" if isinstance(error, KeyError) else error
            annotations.fault(file, f"{file} is not a usable LabelMe file: {cause}.")
        else:
            image_id = id_prefix + name.rpartition(".")[0]
            annotations.images.append(ImageRecord(image_id, image, *size, objects))
    return annotations


def _image_of(file: Path, written: str, finder: Finder) -> Path:
    if found := finder.find(file.parent, written):
        return Path(found)
    guesses = (finder.find(file.parent, file.stem + suffix) for suffix in IMAGE_SUFFIXES)
    return only_one(f"The image of {file}", guesses) or file.parent / written.replace("\\", "/")


def _objects(shapes: list[dict], file: Path, annotations: Annotations) -> Iterator[LabelledObject]:
    """Shapes of one label and ``group_id`` are parts of one object."""
    points_by_object = defaultdict[tuple, list](list)
    for index, shape in enumerate(shapes):
        name, kind = class_name(shape["label"] or ""), shape.get("shape_type") or "polygon"
        points = [(float(x), float(y)) for x, y in shape["points"]]
        if not name:
            raise ValueError(f"shape {index + 1} has a null or empty label")
        if kind in _WITHOUT_AREA or not points:
            annotations.note(file, f"{file}: the {name} is a {kind}, which has no area, and is dropped.")
            continue
        if kind == "circle":  # its centre, and a point on it
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        group = shape.get("group_id")
        points_by_object[name, group, index if group is None else None] += points
    for (name, *_), points in points_by_object.items():
        yield LabelledObject(name, box_around(*zip(*points, strict=True)))
