"""Recognise a dataset's format and read one split of it in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..errors import InputError
from ..process import no_collection
from .coco import find_coco_splits, read_coco
from .records import Annotations, choose_split
from .voc import find_voc_root, find_voc_splits, read_voc

_already_read: ContextVar[dict[tuple[Path, str | None], Annotations]] = ContextVar("already_read")


@contextmanager
def reading_once() -> Iterator[None]:
    """Within it, every dataset of one split shares what was read first."""
    token = _already_read.set({})
    try:
        yield
    finally:
        _already_read.reset(token)


def read_annotations(data: str | Path, split: str | None = None) -> Annotations:
    """``data`` is a VOC or COCO folder, or one COCO file, which is a split by itself."""
    path, already_read = Path(data).expanduser(), _already_read.get({})
    if (path, split) not in already_read:
        annotations = read_leniently(path, split)
        if faults := [problem.message for problem in annotations.problems if problem.fatal]:
            more = f" `prob check` lists {len(faults) - 1} more faults." if faults[1:] else ""
            raise InputError(faults[0] + more)
        if not annotations.images:
            raise InputError(f"{annotations.source} lists no images.")
        already_read[path, split] = annotations
    return already_read[path, split]


def split_names(path: Path) -> list[str | None]:
    """``None`` alone stands for a dataset that is not split."""
    voc_root = find_voc_root(path)
    return [*sorted(find_voc_splits(voc_root) if voc_root else find_coco_splits(path))] or [None]


@no_collection()
def read_leniently(path: Path, split: str | None) -> Annotations:
    """An image whose own annotation cannot be read is left out, and noted in ``problems``."""
    if not path.exists():
        raise InputError(f"There is no dataset at {path}. Check the path, or a recipe's --data-root.")
    if path.is_file():
        if split is not None and path.stem not in (split, f"instances_{split}"):
            raise InputError(
                f"{path} is one COCO file and has no split {split!r}. Give the dataset's folder."
            )
        return read_coco(path)
    if voc_root := find_voc_root(path):
        return read_voc(voc_root, split)
    if coco_splits := find_coco_splits(path):
        return read_coco(choose_split(path, coco_splits, split))
    raise InputError(
        f"{path} holds neither VOC data (Annotations/*.xml) nor COCO data (annotations/instances_*.json)."
    )
