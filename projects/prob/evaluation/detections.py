"""Read any detector's results from a COCO file."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np

from ..classes import UNKNOWN, TaskClasses
from ..datasets.coco import names_by_id
from ..datasets.records import Annotations
from ..errors import InputError
from ..files import MOST_JSON_BYTES, refuse_oversized
from ..process import no_collection
from .matching import Detections


class _Entry(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float


class _CocoFile(msgspec.Struct):
    images: list[dict]
    categories: list[dict]
    annotations: list[msgspec.Raw]


# A million entries take the standard parser several times as long.
_FILE = msgspec.json.Decoder(list[msgspec.Raw] | _CocoFile)
_ENTRY = msgspec.json.Decoder(_Entry, strict=False)
_CHUNK = 8192  # entries at a time, since as objects they take five times the memory of their arrays


@no_collection()
def read_detections(path: Path, annotations: Annotations, classes: TaskClasses) -> Detections:
    """Read a full COCO file, matched by file and class name, or a results list with the dataset's ids."""
    refuse_oversized(path, MOST_JSON_BYTES)
    try:
        content = _FILE.decode(path.read_bytes().removeprefix(BOM_UTF8))
        if isinstance(content, list):
            entries, names = content, _results_list_names(annotations, classes)
            images = {image.id: index for index, image in enumerate(annotations.images)}
        else:
            entries, names = content.annotations, names_by_id(content.categories)
            images = _match_images(content.images, annotations)
        parts = [_as_arrays(chunk, images, names, classes) for chunk in _decoded(entries)]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a COCO file of detections, in UTF-8 and with finite numbers: {error}."
        ) from error
    except KeyError as error:
        raise InputError(f"{path} is not a COCO file of detections: an entry has no {error}.") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be scored on {annotations.source}: {error}.") from error
    del content, entries  # and with them the file's text
    return Detections(*map(np.concatenate, zip(*parts, strict=True)))


def _decoded(entries: list[msgspec.Raw]) -> Iterator[list[_Entry]]:
    for start in range(0, len(entries) or 1, _CHUNK):
        chunk: list[_Entry] = []
        try:
            for entry in entries[start : start + _CHUNK]:
                chunk.append(_ENTRY.decode(entry))
        except msgspec.DecodeError as error:
            raise msgspec.DecodeError(f"{error}, in detection {start + len(chunk) + 1}") from error
        yield chunk


def _as_arrays(
    entries: list[_Entry], images: dict[str, int], names: dict[str, str], classes: TaskClasses
) -> Detections:
    numbers = chain.from_iterable([entry.bbox for entry in entries])
    boxes = np.fromiter(numbers, float, 4 * len(entries)).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    scores = np.array([entry.score for entry in entries], float)
    if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        raise ValueError("a box or a score is not a finite number")
    image_ids = [entry.image_id for entry in entries]
    category_ids = [entry.category_id for entry in entries]
    return Detections(_image_indices(image_ids, images), _labels(category_ids, names, classes), boxes, scores)


def _results_list_names(annotations: Annotations, classes: TaskClasses) -> dict[str, str]:
    """A results list has no categories. A name stands for itself, as it must where the data has no ids."""
    return {**{name: name for name in classes.names}, **annotations.categories}


def _match_images(entries: list[dict], annotations: Annotations) -> dict[str, int]:
    """From the file's image ids to indices of the dataset's images with the same name."""
    by_stem = defaultdict(list)
    for index, image in enumerate(annotations.images):
        by_stem[image.path.stem].append(index)
    indices = {}
    for entry in entries:
        name = PurePath(entry["file_name"].replace("\\", "/"))
        matches = by_stem[name.stem]
        if len(matches) > 1:
            matches = [index for index in matches if _same_ending(annotations.images[index].path, name)]
        if len(matches) > 1:
            raise ValueError(f"{name} could be any of {len(matches)} images; give its folder too")
        if matches:
            indices[str(entry["id"])] = matches[0]
    return indices


def _same_ending(first: PurePath, second: PurePath) -> bool:
    return all(a == b for a, b in zip(reversed(first.parts), reversed(second.parts), strict=False))


def _image_indices(image_ids: list[Any], images: dict[str, int]) -> np.ndarray:
    indices = {image_id: images.get(str(image_id), -1) for image_id in set(image_ids)}
    if strays := sorted(str(image_id) for image_id, index in indices.items() if index < 0):
        raise ValueError(f"it has images that are not in that split, such as the one with id {strays[0]}")
    return np.array([indices[image_id] for image_id in image_ids], int)


def _labels(category_ids: list[Any], names: dict[str, str], classes: TaskClasses) -> np.ndarray:
    used = {category_id: names.get(str(category_id)) for category_id in set(category_ids)}
    if unlisted := [category_id for category_id, name in used.items() if name is None]:
        raise ValueError(
            f"category {unlisted[0]!r} has no name; in a results list, write a class that has no id "
            f'by its name, as in "category_id": "{UNKNOWN}"'
        )
    if strays := sorted({str(name) for name in used.values()} - set(classes.names)):
        raise ValueError(f"it detects {strays}, but the known classes are {list(classes.known)}")
    labels = dict(zip(used, classes.labels(map(str, used.values())), strict=True))
    return np.array([labels[category_id] for category_id in category_ids], int)
