"""Recognise a dataset's format and read one split of it in place."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import InputError, counted, some_of
from ..outputs import painted_among
from ..process import no_collection
from .formats.coco import coco_split_name, find_coco_splits, read_coco
from .formats.folders import files_below
from .formats.labelme import find_labelme_splits
from .formats.records import Annotations, ImageRecord, Problem, Split, Splits
from .formats.split_roles import TEST, VALIDATION, role_of
from .formats.voc import find_voc_splits
from .formats.yolo import find_yolo_splits
from .protocol.id_lists import DOWNLOADED, PUBLISHED_LISTS, IdLists
from .protocol.owod import read_owod

WHOLE = "all"  # the one split of a dataset that has none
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
    annotations = _once(read_leniently, Path(data).expanduser(), split, lists)
    if faults := [problem.message for problem in annotations.problems if problem.fatal]:
        more = f" `prob check` lists {counted(len(faults) - 1, 'more fault')}." if faults[1:] else ""
        raise InputError(faults[0] + more)
    return annotations


def _once(read: Callable[..., Annotations], *arguments: object) -> Annotations:
    already_read = _already_read.get({})
    if arguments not in already_read:
        already_read[arguments] = read(*arguments)
    return already_read[arguments]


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
    """Those of the dataset at ``path``, sorted."""
    return sorted(_find_splits(path))


def split_for(role: str, names: Iterable[str]) -> str | None:
    """The split of that role, if there is one. ``train`` comes before ``trainval``."""
    return min((name for name in names if role_of(name) == role), key=lambda n: (len(n), n), default=None)


@no_collection()
def read_leniently(path: Path, split: str | None, lists: IdLists = DOWNLOADED) -> Annotations:
    """An image whose own annotation cannot be read is left out, and noted in ``problems``.

    With no split named, this takes the only one, or else the held-out one.
    """
    if split in PUBLISHED_LISTS:  # published figures rest on these boxes as they are, with any repeats
        annotations = read_owod(path, str(split), lists.read(str(split)), partial(_once, read_coco))
    else:
        annotations = _chosen_split(path, split).read()
        annotations.images = [_without_repeats(image, annotations) for image in annotations.images]
        for path in painted_among(image.path for image in annotations.images):
            annotations.fault(path, f"{path} has boxes painted in by `prob detect`. Use the photo itself.")
    if not (annotations.images or any(problem.fatal for problem in annotations.problems)):
        annotations.fault(annotations.source, f"{annotations.source} lists no images that have labels.")
    return annotations


def unread_labels(path: Path) -> Iterator[Problem]:
    """A note on labels in other files or formats than those that are read."""
    used, *others = ({split.source for split in splits.values()} for splits in _by_format(path, lenient=True))
    if unread := sorted(set[Path]().union(*others) - used):
        yield Problem(path, f"Not read: the labels in {some_of(unread)}. To use them, give that path.", False)


def unlabelled_photos(path: Path, splits: Iterable[Annotations]) -> Iterator[Problem]:
    """A note for each folder of the dataset with photos that none of ``splits`` has."""
    if not path.is_dir():
        return
    files = (
        item
        for split in splits
        for item in (*(i.path for i in split.images), *(p.file for p in split.problems))
    )
    used, listing, by_folder = set(map(os.path.abspath, files)), files_below(path), defaultdict(list)
    for name in listing.names:
        if os.path.abspath(f"{path}/{name}") not in used:  # noqa: PTH100
            by_folder[(path / name).parent].append(Path(name).name)
    yield from (problem._replace(fatal=False) for problem in listing.problems)
    for folder, names in by_folder.items():
        what = f"{counted(len(names), 'photo')} not used, being unlabelled or in no split"
        yield Problem(folder, f"{folder}: {what}: {some_of(names)}.", False)


def _without_repeats(image: ImageRecord, annotations: Annotations) -> ImageRecord:
    """Only one copy of a box can be hit, so the others would count as missed."""
    if len(set(image.objects)) == len(image.objects):
        return image
    for item in (item for item, count in Counter(image.objects).items() if count > 1):
        annotations.note_box(image.path, item, "is repeated, and the copies are dropped")
    return replace(image, objects=tuple(dict.fromkeys(image.objects)))


def _chosen_split(path: Path, split: str | None) -> Split:
    splits = _find_splits(path, split)
    if split is None:
        name = (
            next(iter(splits))
            if len(splits) == 1
            else split_for(TEST, splits) or split_for(VALIDATION, splits)
        )
    elif path.is_file() and split == path.stem:
        name = coco_split_name(path)
    else:  # one export calls it val, and the next Validation
        alike = [name for name in splits if _plain_name(name) == _plain_name(split)]
        name = split if split in splits or len(alike) != 1 else alike[0]
    if name in splits:
        return splits[name]
    if path.is_file() and path.suffix.lower() == ".json":
        raise InputError(f"{path} is one COCO file and has no split {split!r}. Give the dataset's folder.")
    problem = "has several splits" if split is None else f"has no split {split!r}"
    raise InputError(f"{path} {problem}. Name one of {sorted(splits)}.")


def _plain_name(split: str) -> str:
    return VALIDATION if role_of(split) == VALIDATION and split.isalpha() else split.lower()


def _find_splits(path: Path, named: str | None = None) -> dict[str, Split]:
    if not path.exists():
        raise InputError(f"There is no dataset at {path}. Check the path, or a recipe's --data-root.")
    if not (splits := next(_by_format(path, named), None)):
        raise InputError(
            f"{path} holds neither VOC data (XML files), nor COCO or LabelMe data (JSON files), "
            "nor YOLO data (classes.txt, or a data.yaml with `names` and `train`)."
        )
    return {name or WHOLE: split for name, split in splits.items()}


def _by_format(path: Path, named: str | None = None, lenient: bool = False) -> Iterator[Splits]:
    """The splits of each format that ``path`` holds, the surest sign of a format first."""
    finders: list[Callable[[Path], Splits]] = [
        partial(find_voc_splits, named=named),
        find_coco_splits,
        find_yolo_splits,
        partial(find_voc_splits, named=named, loose=True),
        partial(find_coco_splits, loose=True),
        find_labelme_splits,
    ]
    if path.is_file():
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        one_file: Splits = {coco_split_name(path): Split(path, partial(read_coco, path))}
        finders = [find_yolo_splits if is_yaml else lambda file: find_labelme_splits(file) or one_file]
    for find in finders:
        with suppress(*[InputError] * lenient):
            if splits := find(path):
                yield splits
