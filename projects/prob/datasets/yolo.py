"""YOLO's layout: a text file of boxes for each image, and the classes in ``data.yaml`` or ``classes.txt``."""

import os
from functools import partial
from pathlib import Path

import yaml

from ..classes import class_name
from ..errors import InputError
from ..files import RUN_FILE, read_lines, read_text
from .records import (
    IMAGE_SUFFIXES,
    Annotations,
    ImageRecord,
    LabelledObject,
    Problem,
    Splits,
    as_on_disk,
    files_below,
    upright_size,
)

_SPLIT_KEYS = ("train", "val", "valid", "test")
_MOST_FRACTION = 2  # a box may pass the image's edge, but a number beyond this counts pixels


def find_yolo_splits(path: Path) -> Splits:
    """``path`` is the dataset's folder, or its YAML file."""
    for file in (
        [path] if path.is_file() else sorted(path.iterdir(), key=lambda f: (f.stem != "data", f.name))
    ):
        if file.suffix.lower() in (".yaml", ".yml") and (splits := _from_yaml(file)):
            return splits
    for file in (path / name for name in ("classes.txt", "obj.names", "labels/classes.txt")):
        if file.is_file():
            return {
                None: partial(
                    _read,
                    file,
                    dict(enumerate(map(class_name, read_lines(file)))),
                    path,
                    ["images" if (path / "images").is_dir() else "."],
                )
            }
    return {}


def _from_yaml(file: Path) -> Splits:
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)  # all text: a class may be called `no` or `007`
        if not (isinstance(content, dict) and "names" in content):
            return {}
        listed = content["names"]
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        names = {int(index): class_name(name) for index, name in pairs}
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} is not a usable YOLO file: {' '.join(str(error).split())}.") from error
    inner = file.parent / content.get("path", "")
    root = inner if inner.is_dir() else file.parent  # `path` is often that of another machine
    splits: Splits = {}
    for key in _SPLIT_KEYS:
        if content.get(key) not in (None, "", "null", "~"):
            entries = [content[key]] if isinstance(content[key], str) else content[key]
            # Roboflow lists all three splits, also one that the export lacks.
            if key == "train" or any(_locate(root, entry) for entry in entries):
                splits[key] = partial(_read, file, names, root, entries)
    return splits


def _locate(root: Path, entry: str) -> Path | None:
    """Exports write ``../train/images``, or a path on their own machine. Take its longest end found."""
    parts = Path(entry.replace("\\", "/")).parts
    inside = [root.joinpath(*parts[start:]) for start in range(len(parts)) if ".." not in parts[start:]]
    return next((path for path in map(as_on_disk, (*inside, root / entry)) if path.exists()), None)


def _images(source: Path, root: Path, entry: str) -> list[Path]:
    place = _locate(root, entry)
    if place is None:
        raise InputError(f"{source} names {entry}, which is not in {root}. Correct the path.")
    if place.is_dir():
        models = tuple(
            f"{run.parent.name}/" for run in place.glob(f"*/{RUN_FILE}")
        )  # an --out among the images
        return [
            place / name for name in sorted(files_below(place, IMAGE_SUFFIXES)) if not name.startswith(models)
        ]
    return [_locate(place.parent, line) or place.parent / line for line in read_lines(place)]


def _label_file(image: Path) -> Path | None:
    folders = list(image.parent.parts)
    if "images" in folders:
        folders[len(folders) - 1 - folders[::-1].index("images")] = "labels"
    places = (Path(*folders), image.parent, image.parent / "labels")
    files = (place / f"{image.stem}{suffix}" for place in places for suffix in (".txt", ".TXT"))
    return next((file for file in map(as_on_disk, files) if file.is_file()), None)


def _read(source: Path, names: dict[int, str], root: Path, entries: list[str]) -> Annotations:
    annotations = Annotations(source, categories={str(index): name for index, name in names.items()})
    label_files = {image: _label_file(image) for entry in entries for image in _images(source, root, entry)}
    if label_files and not any(label_files.values()):
        message = f"{source}: there is no label file for any image in {entries}, beside it or in labels/."
        annotations.problems.append(Problem(source, message))
    for image, labels in label_files.items():  # an image without one has no objects
        try:
            size = upright_size(image)
            lines = read_lines(labels) if labels else []
            objects = annotations.usable(
                (_read_object(line, names, *size) for line in lines), *size, labels or image
            )
        except InputError as error:
            annotations.problems.append(Problem(image, str(error)))
        except ValueError as error:
            annotations.problems.append(
                Problem(labels or image, f"{labels} is not a usable label file: {error}.")
            )
        else:
            image_id = Path(os.path.relpath(image, root)).as_posix()
            annotations.images.append(ImageRecord(image_id, image, *size, objects))
    return annotations


def _read_object(line: str, names: dict[int, str], width: int, height: int) -> LabelledObject:
    """A class and then a box, a box and its confidence, or the points of a polygon."""
    label, *numbers = map(float, line.split())
    if label not in names:
        raise ValueError(f"class {label:g} has no name")
    if len(numbers) in (4, 5):
        x, y, box_width, box_height = numbers[:4]
        xs, ys = (x - box_width / 2, x + box_width / 2), (y - box_height / 2, y + box_height / 2)
    elif len(numbers) > 5 and len(numbers) % 2 == 0:
        xs, ys = ((min(axis), max(axis)) for axis in (numbers[::2], numbers[1::2]))
    else:
        raise ValueError(f"the line {line[:60]!r} is neither a box nor a polygon")
    if max(*xs, *ys) > _MOST_FRACTION:
        raise ValueError(f"the line {line[:60]!r} is in pixels, not in fractions of the image")
    return LabelledObject(names[int(label)], (xs[0] * width, ys[0] * height, xs[1] * width, ys[1] * height))
