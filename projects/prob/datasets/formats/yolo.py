"""YOLO's layout: a text file of boxes for each image, and the classes in ``data.yaml`` or ``classes.txt``."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import yaml

from ...classes import class_name
from ...errors import InputError
from ...files import path_from, read_lines, read_text
from ..images.pixels import IMAGE_SUFFIXES, upright_size
from .folders import Finder, existing_folder, files_below, only_one
from .records import Annotations, Box, ImageRecord, LabelledObject, Split, Splits, box_around
from .split_roles import role_of

_CLASS_FILES = ("classes.txt", "obj.names", "labels/classes.txt")
_NO_SPLITS = ("path", "names", "nc", "download")
_ALWAYS_LISTED = ("../valid/images", "../test/images")  # by Roboflow, also if the export lacks them
_MOST_FRACTION = 2  # a box may pass the image's edge, but a number beyond this counts pixels


@dataclass(frozen=True)
class _Dataset:
    source: Path
    root: Path
    names: dict[int, str]
    entries: dict[str | None, list[str]]  # of each split: folders, images, and files that list images
    has_keypoints: bool = False
    notes: tuple[str, ...] = ()

    def splits(self) -> Splits:
        return {name: Split(self.source, partial(_read, self, name)) for name in self.entries}


def find_yolo_splits(path: Path) -> Splits:
    """``path`` is the dataset's folder, or its YAML file. In a folder, ``data.yaml`` wins over others."""
    files = [path] if path.is_file() else sorted(path.iterdir())
    files = [file for file in files if file.suffix.lower() in (".yaml", ".yml") and file.name[0] != "."]
    for candidates in ([file for file in files if file.stem == "data"], files):
        datasets = {file: dataset for file in candidates if (dataset := _from_yaml(file))}
        if chosen := only_one(f"The YOLO file of {path}", datasets):
            return datasets[chosen].splits()
    if path.is_dir() and (file := _class_file(path)):
        entries: dict[str | None, list[str]] = {None: ["images" if (path / "images").is_dir() else "."]}
        return _Dataset(file, path, dict(enumerate(map(class_name, read_lines(file)))), entries).splits()
    return {}


def _class_file(folder: Path) -> Path | None:
    files = {tuple(read_lines(file)): file for name in _CLASS_FILES if (file := folder / name).is_file()}
    return only_one(f"The list of classes in {folder}", files.values())


def _from_yaml(file: Path) -> _Dataset | None:
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)  # all text: a class may be called `no` or `007`
        if not (isinstance(content, dict) and {"names", "nc"} & content.keys()):
            return None
        names, inner = _names(file, content.get("names")), file.parent / content.get("path", "")
        root = inner if inner.is_dir() else file.parent  # `path` is often that of another machine
        notes = []
        if content.get("nc", str(len(names))) != str(len(names)):
            notes.append(f"{file} says nc: {content['nc']}, but has {len(names)} names. The names count.")
        entries: dict[str | None, list[str]] = {}
        for key, value in content.items():
            if key in _NO_SPLITS or value in ("", "null", "~", []) or isinstance(value, dict):
                continue
            listed = [value] if isinstance(value, str) else value
            if value in _ALWAYS_LISTED and not _guesses(root, value):
                notes.append(f"{file} lists {key}: {value}, which this export lacks.")
            elif role_of(key) or _names_images(root, listed):  # CVAT's subsets may have any name
                entries[key] = [entry.replace("\\", "/") for entry in listed]
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} is not a usable YOLO file: {' '.join(str(error).split())}.") from error
    return _Dataset(file, root, names, entries, "kpt_shape" in content, tuple(notes)) if entries else None


def _names(file: Path, listed: object) -> dict[int, str]:
    if not listed and (class_file := _class_file(file.parent)):
        listed = read_lines(class_file)
    if not (listed and isinstance(listed, list | dict)):
        raise InputError(f"{file} does not list the classes' `names`. Add them, as in `names: [cat, dog]`.")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    return {int(index): class_name(name) for index, name in pairs}


def _names_images(root: Path, entries: list) -> bool:
    places = (root / entry for entry in entries if isinstance(entry, str) and 0 < len(entry) < 200)
    return any(place.is_dir() or (place.suffix.lower() == ".txt" and place.is_file()) for place in places)


def _guesses(root: Path, entry: str, finder: Finder | None = None) -> list[Path]:
    """``entry`` itself if it exists. Or else its ends that do, since exports write another machine's paths.

    Roboflow writes ``../train/images`` for ``train/images``. Nothing more is cut from such a path.
    """
    finder, parts = finder or Finder(), PurePosixPath(entry.replace("\\", "/")).parts

    def existing(name: str) -> list[Path]:
        found = finder.find(root, name) or existing_folder(str(root / name))
        return [Path(found)] if found else []

    start = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=0)
    ends = [parts[start:]] if start else [parts[index:] for index in range(1, len(parts))]
    return existing(entry) or [path for end in ends for path in existing("/".join(end))]


def _place(dataset: _Dataset, entry: str, finder: Finder) -> Path:
    root, what = dataset.root, f"{dataset.source}: {entry}"
    place = only_one(what, _guesses(root, entry, finder))
    if place and not (root / entry).exists():  # a guess must not be where another entry leads
        others = (other for listed in dataset.entries.values() for other in listed if other != entry)
        place = None if any(place in _guesses(root, other, finder) for other in others) else place
    if place is None:
        raise InputError(f"{dataset.source} names {entry}, which is not in {root}. Correct the path.")
    return place


def _listed_images(place: Path, root: Path, finder: Finder) -> Iterator[Path]:
    for line in read_lines(place):
        guesses = _guesses(place.parent, line, finder) or _guesses(root, line, finder)
        yield only_one(f"{place}: {line}", guesses) or place.parent / line


def _label_folders(folder: Path) -> list[Path]:
    """The last ``images`` in a path stands for ``labels``. Some tools keep the labels with the images."""
    parts = list(folder.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return [path for path in dict.fromkeys((Path(*parts), folder, folder / "labels")) if path.is_dir()]


def _read(dataset: _Dataset, split: str | None) -> Annotations:
    source, finder = dataset.source, Finder()
    annotations = Annotations(source, categories={str(index): name for index, name in dataset.names.items()})
    for note in dataset.notes:
        annotations.note(source, note)
    images, unused = list[Path](), set[Path]()
    for entry in dataset.entries[split]:
        try:
            place = _place(dataset, entry, finder)
            if place.is_dir():
                listing = files_below(place)
                images += (place / name for name in listing.names)
                annotations.problems += listing.problems
                for folder in _label_folders(place):
                    unused |= {folder / name for name in files_below(folder, (".txt",)).names}
            elif place.suffix.lower() in IMAGE_SUFFIXES:
                images.append(place)
            else:
                images += _listed_images(place, dataset.root, finder)
        except InputError as error:
            annotations.fault(source, str(error))

    folders = {parent: _label_folders(parent) for parent in {image.parent for image in images}}
    has_labels = False
    for image in dict.fromkeys(images):
        names = (f"{image.stem}.txt", f"{image.name}.txt")
        guesses = [path for at in folders[image.parent] for name in names if (path := finder.find(at, name))]
        unused -= set(map(Path, guesses))
        has_labels |= bool(guesses)
        _add_image(image, guesses, dataset, annotations)
    if images and not has_labels:
        where = f"any image in {dataset.entries[split]}, beside it or in labels/"
        annotations.fault(source, f"{source}: there is no label file for {where}.")
    for file in sorted(filter(_holds_boxes, unused)):
        annotations.note(file, f"{file} has no image of its name, and is not used.")
    return annotations


def _holds_boxes(file: Path) -> bool:
    with file.open("rb") as content:
        return bool(re.match(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+.\de]+){4}", content.read(500)))


def _add_image(image: Path, label_files: list[str], dataset: _Dataset, annotations: Annotations) -> None:
    """An image without a label file has no objects."""
    labels = None
    try:
        labels, size = only_one(f"The labels of {image}", label_files), upright_size(image)
        found = (_read_object(line, dataset, *size) for line in (read_lines(labels) if labels else []))
        objects = annotations.usable(found, *size, labels or image)
    except InputError as error:
        annotations.fault(image, str(error))
    except ValueError as error:
        annotations.fault(labels or image, f"{labels} is not a usable label file: {error}.")
    else:
        annotations.images.append(ImageRecord(path_from(dataset.root, image), image, *size, objects))


def _read_object(line: str, dataset: _Dataset, width: int, height: int) -> LabelledObject:
    label, *numbers = map(float, line.split())
    if not dataset.names.get(label):  # type: ignore[call-overload]
        raise ValueError(f"class {label:g} has no name")
    try:
        x1, y1, x2, y2 = box = _box(numbers, dataset.has_keypoints)
        if max(box) > _MOST_FRACTION:
            raise ValueError("is in pixels, not in fractions of the image")
    except ValueError as error:
        raise ValueError(f"the line {line[:60]!r} {error}") from None
    return LabelledObject(dataset.names[int(label)], (x1 * width, y1 * height, x2 * width, y2 * height))


def _box(numbers: list[float], has_keypoints: bool) -> Box:
    """From a box, a box with keypoints, or a polygon. A confidence or a track id may follow."""
    if len(numbers) < 4:
        raise ValueError("is neither a box nor a polygon")
    if has_keypoints or len(numbers) < 6:
        x, y, width, height = numbers[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(numbers) % 3 == 1 and 2 in (visible := set(numbers[6::3])) and visible <= {0, 1, 2}:
        raise ValueError("has keypoints, but there is no `kpt_shape` in a data.yaml")
    points = numbers[: len(numbers) // 2 * 2]
    return box_around(points[::2], points[1::2])
