"""Recognise a dataset's format and read one split of it in place."""

from pathlib import Path

from ..errors import InputError
from .coco import find_coco_splits, read_coco
from .records import Annotations, choose_split
from .voc import find_voc_root, read_voc


def read_annotations(data: str | Path, split: str | None = None) -> Annotations:
    """``data`` is a VOC or COCO folder, or one COCO file, which is a split by itself."""
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"There is no dataset at {path}. Check the path, or a recipe's --data-root.")
    if path.is_file():
        if split is not None and path.stem not in (split, f"instances_{split}"):
            raise InputError(
                f"{path} is one COCO file and has no split {split!r}. Give the dataset's folder."
            )
        annotations = read_coco(path)
    elif voc_root := find_voc_root(path):
        annotations = read_voc(voc_root, split)
    elif coco_splits := find_coco_splits(path):
        annotations = read_coco(choose_split(path, coco_splits, split))
    else:
        raise InputError(
            f"{path} holds neither VOC data (Annotations/*.xml) nor COCO data (annotations/instances_*.json)."
        )
    if not annotations.images:
        raise InputError(f"{annotations.source} lists no images.")
    return annotations
