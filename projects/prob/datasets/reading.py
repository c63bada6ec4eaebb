"""Recognise a dataset's format and read one split of it in place."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..process import no_collection
from .coco import coco_split_name, find_coco_splits, read_coco
from .id_lists import DOWNLOADED, PUBLISHED_LISTS, IdLists
from .owod import read_owod
from .records import Annotations, ImageRecord, Problem, Splits
from .voc import find_voc_splits
from .yolo import find_yolo_splits

WHOLE = "all"  # the one split of a dataset that has none
VALIDATION_SPLITS = ("val", "valid", "validation")
_already_read: ContextVar[dict[tuple, Annotations]] = ContextVar("already_read")


@contextmanager
def reading_once() -> Iterator[None]:
    """Within it, every dataset of one split shares what was read first."""
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def read_annotations(data: str | Path, split: str | None = None, lists: IdLists = DOWNLOADED) -> Annotations:
    """``data`` is a VOC, COCO or YOLO folder, or one COCO file, which is a split by itself.

    For a benchmark's split, such as ``M-OWODB/t1``, it is the folder that holds ``VOCdevkit`` and ``coco``.
    """
    path, already_read = Path(data).expanduser(), _already_read.get({})
    if (path, split, lists) not in already_read:
        annotations = read_leniently(path, split, lists)
        if faults := [problem.message for problem in annotations.problems if problem.fatal]:
            more = f" `prob check` lists {len(faults) - 1} more faults." if faults[1:] else ""
            raise InputError(faults[0] + more)
        already_read[path, split, lists] = annotations
    return already_read[path, split, lists]


def read_joined(data: str | Path, splits: Sequence[str | None], lists: IdLists = DOWNLOADED) -> Annotations:
    """Several splits as one, with each image once."""
    parts = [read_annotations(data, split, lists) for split in dict.fromkeys(splits)]
    if len(parts) == 1:
        return parts[0]
    images: dict[str, ImageRecord] = {}
    for part in parts:
        for image in part.images:
            first = images.setdefault(image.id, image)
            if (first.path, first.objects) != (image.path, image.objects):
                raise InputError(
                    f"The id {image.id!r} has another image or other labels in {part.source} than in an "
                    "earlier task's split. The memory goes by ids, so make them agree."
                )
    return Annotations(Path(data), list(images.values()))


def split_names(path: Path) -> list[str]:
    return sorted(name or WHOLE for name in _find_splits(path))


@no_collection()
def read_leniently(path: Path, split: str | None, lists: IdLists = DOWNLOADED) -> Annotations:
    """An image whose own annotation cannot be read is left out, and noted in ``problems``.

    With no split named, this takes the only one, or else the held-out one.
    """
    if split in PUBLISHED_LISTS:
        annotations = read_owod(path, str(split), lists.read(str(split)), read_annotations)
    else:
        annotations = _reader(path, split)()
    if not (annotations.images or annotations.problems):
        annotations.problems.append(Problem(annotations.source, f"{annotations.source} lists no images."))
    return annotations


def _reader(path: Path, split: str | None) -> Callable[[], Annotations]:
    splits = {name or WHOLE: read for name, read in _find_splits(path, split).items()}
    if split is None:
        wanted = [*splits] if len(splits) == 1 else ["test", *VALIDATION_SPLITS]
    elif path.is_file() and split == path.stem:
        wanted = [coco_split_name(path)]
    else:  # one export calls it val, and the next valid
        wanted = [split, *(VALIDATION_SPLITS if split in VALIDATION_SPLITS else ())]
    if read := next((splits[name] for name in wanted if name in splits), None):
        return read
    if path.is_file() and path.suffix.lower() == ".json":
        raise InputError(f"{path} is one COCO file and has no split {split!r}. Give the dataset's folder.")
    problem = "has several splits" if split is None else f"has no split {split!r}"
    raise InputError(f"{path} {problem}. Name one of {sorted(splits)}.")


def _find_splits(path: Path, named: str | None = None) -> Splits:
    if not path.exists():
        raise InputError(f"There is no dataset at {path}. Check the path, or a recipe's --data-root.")
    if path.is_file():
        return find_yolo_splits(path) or {coco_split_name(path): partial(read_coco, path)}
    splits = (
        find_voc_splits(path, named)
        or find_coco_splits(path)
        or find_yolo_splits(path)
        or find_voc_splits(path, named, loose=True)
        or find_coco_splits(path, loose=True)
    )
    if not splits:
        raise InputError(
            f"{path} holds neither VOC data (XML files), nor COCO data (a JSON file), "
            "nor YOLO data (data.yaml or classes.txt)."
        )
    return splits
