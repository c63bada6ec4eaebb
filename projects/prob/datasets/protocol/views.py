"""What a stage may see of a dataset."""

import hashlib
from collections.abc import Collection
from dataclasses import replace

from ...classes import UNKNOWN, TaskClasses
from ...errors import InputError
from ..formats.records import Annotations, ImageRecord
from .memory import Memory


def is_held_out(image: ImageRecord, share: float) -> bool:
    """By its id alone, so that an image which several tasks list is held out in all of them."""
    return (
        int.from_bytes(hashlib.sha256(image.id.encode(errors="replace")).digest()[:4], "big") < share * 2**32
    )


def _labelled_for(
    image: ImageRecord, names: Collection[str], classes: TaskClasses, with_future: bool
) -> ImageRecord:
    objects = [item for item in image.objects if item.name in names]
    if with_future:
        objects += [item._replace(name=UNKNOWN) for item in image.objects if item.name not in classes.known]
    return replace(image, objects=tuple(item for item in objects if not item.crowd))


def learn_view(
    annotations: Annotations, classes: TaskClasses, with_future: bool = False
) -> list[ImageRecord]:
    """The images that hold a current class, with only the current classes labelled.

    ``with_future`` also labels the classes that are not known yet, as unknown.
    """
    images = (_labelled_for(image, classes.current, classes, with_future) for image in annotations.images)
    return [image for image in images if any(item.name != UNKNOWN for item in image.objects)]


def whole_view(annotations: Annotations, classes: TaskClasses) -> list[ImageRecord]:
    """Every image, with the known classes, their crowd regions, and the objects that are called unknown."""
    names = {*classes.known, UNKNOWN}
    return [
        replace(image, objects=tuple(item for item in image.objects if item.name in names))
        for image in annotations.images
    ]


def replay_view(
    annotations: Annotations, classes: TaskClasses, memory: Memory, with_future: bool = False
) -> list[ImageRecord]:
    """The memory's images, with all known classes labelled."""
    if memory.classes != list(classes.known):
        raise InputError(f"The memory is for the classes {memory.classes}, not {list(classes.known)}.")
    images = [
        _labelled_for(image, classes.known, classes, with_future)
        for image in annotations.images
        if image.id in memory.images
    ]
    if lost := sorted(memory.images.keys() - {image.id for image in images}):
        raise InputError(
            f"{annotations.source} lacks {len(lost)} of the memory's images, such as {lost[0]!r}."
        )
    return images
