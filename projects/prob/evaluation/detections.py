"""Read any detector's results from a COCO file."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from ..classes import UNKNOWN, TaskClasses
from ..datasets.formats.coco import names_by_id
from ..datasets.formats.records import Annotations
from ..errors import InputError, some_of
from ..files import MOST_JSON_BYTES, refuse_oversized
from ..process import no_collection
from .image_names import images_by_name, images_by_stem
from .matching import Detections, best_overlap
from .scoring import objects_of


class _Entry(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float


class _CocoFile(msgspec.Struct):
    images: list[dict]
    categories: list[dict]
    annotations: list[msgspec.Raw]


class _Unlabelled(NamedTuple):
    detections: Detections  # each label is a place in `category_ids`
    category_ids: list[str]

    def labelled(self, names: Mapping[str, str], classes: TaskClasses) -> Detections:
        if unlisted := [key for key in self.category_ids if not names.get(key)]:
            raise ValueError(
                f"category {unlisted[0]} has no name. The ids that have one: {_listed(names)}. In a results "
                f'list, write a class that has no id by its name, as in "category_id": "{UNKNOWN}"'
            )
        if strays := sorted({names[key] for key in self.category_ids} - set(classes.names)):
            raise ValueError(f"it detects {strays}, but the known classes are {list(classes.known)}")
        return self._as(names, classes)

    def on_objects(self, names: Mapping[str, str], annotations: Annotations) -> int:
        """How many would lie on an object of their own class, if the ids had these ``names``."""
        classes = TaskClasses((), tuple(set(annotations.categories.values()) - {"", UNKNOWN}))
        found, objects = self._as(names, classes), objects_of(annotations.images, classes)
        return int(((best_overlap(found, objects) >= 0) & (found.labels != classes.unknown_label)).sum())

    def _as(self, names: Mapping[str, str], classes: TaskClasses) -> Detections:
        labels = np.array(classes.labels(names.get(key, UNKNOWN) for key in self.category_ids), int)
        return self.detections._replace(labels=labels[self.detections.labels])


# A million entries take the standard parser several times as long.
_FILE = msgspec.json.Decoder(list[msgspec.Raw] | _CocoFile)
_ENTRY = msgspec.json.Decoder(_Entry, strict=False)
_CHUNK = 8192  # entries at a time, since as objects they take five times the memory of their arrays


@no_collection()
def read_detections(path: Path, annotations: Annotations, classes: TaskClasses) -> Detections:
    """Read a full COCO file, matched by file and class name, or a results list with the dataset's ids."""
    refuse_oversized(path, MOST_JSON_BYTES)
    try:
        content = _parsed(path.read_bytes().removeprefix(BOM_UTF8))
        if isinstance(content, list):
            return _from_results_list(content, annotations, classes)
        images = images_by_name(content.images, path.parent, annotations.images)
        entries = _as_arrays(content.annotations, images)
        return entries.labelled(names_by_id(content.categories), classes)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a COCO file of detections, in UTF-8 and with finite numbers: {error}."
        ) from error
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file of detections: an entry has no {error}.") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be scored on {annotations.source}: {error}.") from error


def _parsed(text: bytes) -> list[msgspec.Raw] | _CocoFile:
    """Python escapes a file name that is no UTF-8 in a way that only its own parser reads."""
    if b"\\udc" in text and isinstance(whole := json.loads(text), dict):
        rest = _FILE.decode(json.dumps({**whole, "images": []}))
        return msgspec.structs.replace(cast(_CocoFile, rest), images=whole["images"])
    return _FILE.decode(text)


def _decoded(entries: list[msgspec.Raw]) -> Iterator[list[_Entry]]:
    for start in range(0, len(entries) or 1, _CHUNK):
        chunk: list[_Entry] = []
        try:
            for entry in entries[start : start + _CHUNK]:
                chunk.append(_ENTRY.decode(entry))
        except msgspec.DecodeError as error:
            raise msgspec.DecodeError(f"{error}, in detection {start + len(chunk) + 1}") from error
        yield chunk


def _as_arrays(entries: list[msgspec.Raw], images: Mapping[str, int]) -> _Unlabelled:
    categories, parts = dict[int | str, int](), []
    for chunk in _decoded(entries):
        numbers = chain.from_iterable([entry.bbox for entry in chunk])
        boxes = np.fromiter(numbers, float, 4 * len(chunk)).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        scores = np.array([entry.score for entry in chunk], float)
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
            raise ValueError("a box or a score is not a finite number")
        places = np.array([categories.setdefault(entry.category_id, len(categories)) for entry in chunk], int)
        parts.append((_image_indices([entry.image_id for entry in chunk], images), places, boxes, scores))
    entries.clear()  # and with them the file's text, before the arrays are copied
    return _Unlabelled(Detections(*map(np.concatenate, zip(*parts, strict=True))), list(map(str, categories)))


def _image_indices(image_ids: list[Any], images: Mapping[str, int]) -> np.ndarray:
    indices = {image_id: images.get(str(image_id), -1) for image_id in set(image_ids)}
    if strays := sorted(str(image_id) for image_id, index in indices.items() if index < 0):
        raise ValueError(
            f"it has images that are not in that split, such as the one with id {strays[0]}. "
            f"The ids that are: {some_of(images, 3) or 'none'}"
        )
    return np.array([indices[image_id] for image_id in image_ids], int)


def _from_results_list(
    entries: list[msgspec.Raw], annotations: Annotations, classes: TaskClasses
) -> Detections:
    """A results list has no categories. A name stands for itself, as it must where the data has no ids."""
    images = {image.id: index for index, image in enumerate(annotations.images)}
    by_stem = bool(entries) and str(next(_decoded(entries[:1]))[0].image_id) not in images
    found = _as_arrays(entries, images_by_stem(annotations.images) if by_stem else images)
    by_name, as_written = {name: name for name in classes.names}, annotations.categories
    if "0" not in as_written or "0" in found.category_ids:
        return found.labelled(by_name | as_written, classes)

    from_one = {str(int(key) + 1): name for key, name in as_written.items() if key.isdigit()}
    if by_stem:  # Ultralytics names an image by its stem, and counts the classes of a YOLO dataset from 1
        return found.labelled(by_name | from_one, classes)
    if found.on_objects(from_one, annotations) > 2 * found.on_objects(as_written, annotations):
        raise ValueError(
            f"its category ids seem to count from 1, but the dataset's are {_listed(as_written)}. "
            "Use those, or the classes' names"
        )
    return found.labelled(by_name | as_written, classes)


def _listed(names: Mapping[str, str]) -> str:
    return some_of([f"{key} for {name}" for key, name in names.items() if key != name]) or "none"
