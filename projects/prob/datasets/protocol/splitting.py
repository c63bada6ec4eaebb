"""Choose the images to train on, and those to hold out."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...classes import UNKNOWN, spelled_twice
from ...errors import InputError, some_of
from ..formats.records import Annotations, ImageRecord, brief_notes
from ..formats.split_roles import TEST, TRAIN, VALIDATION, role_of
from ..reading import read_annotations, split_for, split_names, unlabelled_photos, unread_labels

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 500


class TrainingData(NamedTuple):
    """What ``prob train`` and ``prob teach`` read of a dataset."""

    train: Annotations
    validation: list[ImageRecord]
    notes: list[str]  # on what was mended or is not used


def read_for_training(data: Path) -> TrainingData:
    """The training split, and the images of any validation split. A test split is never read."""
    names = split_names(data)
    train = split_for(TRAIN, names) or (names[0] if len(names) == 1 else None)
    if train is None:
        raise InputError(f"{data} has the splits {names}, and none is called train. Rename one.")
    if role_of(train) == TEST:
        raise InputError(
            f"{data} has only the split {train!r}, which is never trained on. Rename it to train."
        )
    read = dict.fromkeys((train, split_for(VALIDATION, names) or train))
    training, *held_out = splits = [read_annotations(data, name) for name in read]
    problems = [*(problem for split in splits for problem in split.problems), *unread_labels(data)]
    if unused := [name for name in names if name not in read]:
        notes = [f"{data}: these splits are not used: {some_of(unused)}.", *brief_notes(problems)]
    else:
        notes = brief_notes([*unlabelled_photos(data, splits), *problems])
    seen = {image.path for image in training.images}
    validation = (image for split in held_out for image in split.images if image.path not in seen)
    return TrainingData(training, shuffled(validation)[:_MOST_HELD_OUT], notes)


def class_names(images: Iterable[ImageRecord]) -> list[str]:
    """Of the classes that have a box, in alphabetical order: an export's ids and order have no effect."""
    return sorted({item.name for image in images for item in image.objects if not item.crowd} - {UNKNOWN})


def refuse_two_spellings(names: Iterable[str], source: Path) -> None:
    """Refuse class names that differ only in case, or not to the eye."""
    distinct = sorted({*names, UNKNOWN})
    if twins := [name for group in spelled_twice(distinct) for name in group]:
        raise InputError(
            f"{source} gives {twins}, which differ only in case; use one spelling. Found {distinct}."
        )


def shuffled(images: Iterable[ImageRecord]) -> list[ImageRecord]:
    """By a hash of the file's name, so in the same order whatever the format and its ids."""
    return sorted(
        images, key=lambda image: (zlib.crc32(image.path.name.encode(errors="replace")), image.path)
    )


def hold_out(
    images: Sequence[ImageRecord], classes: Collection[str]
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    """The images to train on, and about 15% of each class's, rarest first. Each keeps one to train on."""
    held_in = {
        id(image): {item.name for item in image.objects if item.name in classes} or {""} for image in images
    }
    totals, held, chosen = (
        Counter(name for names in held_in.values() for name in names),
        Counter[str](),
        set(),
    )
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(images))
    for name, total in sorted(totals.items(), key=lambda item: item[::-1]):
        for image in shuffled(
            image for image in images if name in held_in[id(image)] and id(image) not in chosen
        ):
            if held[name] < round(share * total) and all(
                held[other] + 1 < totals[other] for other in held_in[id(image)]
            ):
                chosen.add(id(image))
                held.update(held_in[id(image)])
    return [image for image in images if id(image) not in chosen], [
        image for image in images if id(image) in chosen
    ]


def has_box(image: ImageRecord, names: Collection[str]) -> bool:
    """Whether it has an object of one of these classes, other than a crowd region."""
    return any(item.name in names and not item.crowd for item in image.objects)


def partly_labelled(images: Iterable[ImageRecord]) -> set[str]:
    """The classes that have a box in an image whose labels are not complete."""
    return {item.name for image in images if image.is_partial for item in image.objects if not item.crowd}


def train_and_held_out(
    train: list[ImageRecord], validation: list[ImageRecord], classes: Collection[str]
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    """The dataset's own splits, or else new ones. With too few images of the classes, none are held out."""
    if any(has_box(image, classes) for image in validation):
        return train, validation
    kept, held_out = hold_out(train, classes)
    return (kept, held_out) if any(has_box(image, classes) for image in held_out) else (train, [])


def numbered(*splits: Sequence[ImageRecord]) -> list[list[ImageRecord]]:
    """With ids that are distinct across the splits, which may come from several datasets."""
    return [
        [replace(image, id=f"{part}-{index}", repeats=1) for index, image in enumerate(split)]
        for part, split in enumerate(splits)
    ]
