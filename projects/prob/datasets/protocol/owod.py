"""A split of M-OWODB or S-OWODB, read from ``VOCdevkit/`` and ``coco/`` as their makers pack them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..formats.records import Annotations, ImageRecord, LabelledObject, Problem
from ..formats.voc import read_voc

_VOC_SPELLING = {
    "airplane": "aeroplane",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "couch": "sofa",
    "tv": "tvmonitor",
}
_VOC_SITE = "http://host.robots.ox.ac.uk/pascal/VOC"


class _Source(NamedTuple):
    name: str
    folder: str
    where_from: str


_VOC_2007 = _Source(
    "VOC 2007",
    "VOCdevkit/VOC2007",
    f"VOCtrainval_06-Nov-2007.tar and VOCtest_06-Nov-2007.tar from {_VOC_SITE}/voc2007/",
)
_VOC_2012 = _Source("VOC 2012", "VOCdevkit/VOC2012", f"VOCtrainval_11-May-2012.tar from {_VOC_SITE}/voc2012/")
_COCO = _Source(
    "COCO 2017",
    "coco",
    "train2017.zip, val2017.zip and annotations_trainval2017.zip from https://cocodataset.org/#download",
)


def _source_of(image_id: str) -> _Source:
    return _VOC_2012 if "_" in image_id else _VOC_2007 if len(image_id) == 6 else _COCO


def read_owod(
    root: Path, split: str, ids: list[str], read_coco: Callable[[Path], Annotations]
) -> Annotations:
    """Each source that lacks a listed image or its labels is a problem, which says where to get it."""
    annotations, repeats = Annotations(root / split), Counter(ids)
    by_source = defaultdict(list)
    for image_id in repeats:
        by_source[_source_of(image_id)].append(image_id)
    images: dict[str, ImageRecord] = {}
    gaps = []
    for source, wanted in by_source.items():
        folder = root / source.folder
        if source is _COCO:
            found = _from_coco(folder, set(wanted), split.endswith("test"), read_coco, annotations)
        else:
            found = _from_voc(folder, wanted, annotations)
        images |= {image.id: image for image in found if image.path.is_file()}
        if missing := [image_id for image_id in wanted if image_id not in images]:
            gaps.append(
                f"{len(wanted):,} images of {source.name}, and {folder} has {len(wanted) - len(missing):,} "
                f"with their labels (not {missing[0]}). Unpack {source.where_from} to make that folder."
            )
    if gaps:
        annotations.problems.insert(0, Problem(root, f"{split} needs {' It also needs '.join(gaps)}"))
    annotations.images = [
        replace(images[key], repeats=count) for key, count in repeats.items() if key in images
    ]
    return annotations


def _from_voc(folder: Path, ids: list[str], annotations: Annotations) -> list[ImageRecord]:
    present = {path.stem for path in folder.glob("Annotations/*.xml")}
    part = read_voc(folder / "Annotations", folder / "JPEGImages", [key for key in ids if key in present])
    annotations.problems += part.problems
    return part.images


def _from_coco(
    folder: Path,
    ids: Collection[str],
    is_test: bool,
    read_coco: Callable[[Path], Annotations],
    annotations: Annotations,
) -> list[ImageRecord]:
    path = folder / "annotations" / f"instances_{'val' if is_test else 'train'}2017.json"
    if not path.is_file():
        return []
    whole = read_coco(path)
    annotations.problems += [problem for problem in whole.problems if problem.fatal]
    annotations.categories = {key: _VOC_SPELLING.get(name, name) for key, name in whole.categories.items()}
    return [
        replace(
            image, id=image.id.zfill(12), objects=tuple(_as_released(item, is_test) for item in image.objects)
        )
        for image in whole.images
        if image.id.zfill(12) in ids
    ]


def _as_released(item: LabelledObject, is_test: bool) -> LabelledObject:
    """The release makes a VOC box of whole pixels, and trains on a crowd region as on any object."""
    x1, y1, x2, y2 = (float(int(value + 1)) for value in item.box)
    name = _VOC_SPELLING.get(item.name, item.name)
    return LabelledObject(name, (x1 - 1, y1 - 1, x2, y2), crowd=item.crowd and is_test)
