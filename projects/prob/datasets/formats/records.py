"""The one record type that every dataset format is read into."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...classes import spelled_twice
from ...errors import InputError, counted
from ..images.pixels import upright_size

Box = tuple[float, float, float, float]  # 0-based x1 y1 x2 y2, in pixels
MOST_BOXES = 10_000  # in one image
_MOST_NOTES = 5  # outside `prob check`


class LabelledObject(NamedTuple):
    """One box of the ground truth, by its class's name."""

    name: str
    box: Box
    difficult: bool = False
    crowd: bool = False


class Problem(NamedTuple):
    """Something that a user should hear about a file."""

    file: Path
    message: str  # names the file
    fatal: bool = True  # or else a note on what was mended or left out


@dataclass(frozen=True)
class ImageRecord:
    """One image and its objects. Its size is that of the upright image."""

    id: str
    path: Path
    width: int
    height: int
    objects: tuple[LabelledObject, ...]
    repeats: int = 1  # how often the split lists the image
    is_partial: bool = False  # whether objects of the dataset's classes may be unlabelled in it

    def resized(self, path: Path, width: int, height: int) -> "ImageRecord":
        """The record of a copy of the image."""
        x, y = width / self.width, height / self.height
        objects = (
            item._replace(box=(item.box[0] * x, item.box[1] * y, item.box[2] * x, item.box[3] * y))
            for item in self.objects
        )
        return ImageRecord(self.id, path, width, height, tuple(objects), is_partial=self.is_partial)

    def check_size(self, width: int, height: int) -> None:
        """Refuse an image file of another size than the annotated one: its boxes would be misplaced."""
        if (width, height) != (self.width, self.height):
            raise InputError(
                f"{self.path} is {width} x {height} when upright, but its annotation says "
                f"{self.width} x {self.height}. Correct the size, and check that the boxes fit."
            )


@dataclass
class Annotations:
    """One split of a dataset, with each image once."""

    source: Path
    images: list[ImageRecord] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)  # id to name, in formats that have ids
    problems: list[Problem] = field(default_factory=list)

    def note(self, file: Path | str, message: str) -> None:
        """Record something that was mended or left out."""
        self.problems.append(Problem(Path(file), message, fatal=False))

    def fault(self, file: Path | str, message: str) -> None:
        """Record something that makes the split unusable."""
        self.problems.append(Problem(Path(file), message))

    def note_box(self, file: Path | str, item: LabelledObject, what: str) -> None:
        """A note on one box, of which ``what`` is said."""
        self.note(file, f"{file}: the {item.name} at {[round(value, 2) for value in item.box]} {what}.")

    def usable(
        self, objects: Iterable[LabelledObject], width: int, height: int, file: Path | str
    ) -> tuple[LabelledObject, ...]:
        """Sort corners, clip boxes at the image's edge and drop those with no area in it, noting each."""
        kept = []
        for count, item in enumerate(objects):
            if count == MOST_BOXES:
                raise InputError(
                    f"{file} has over {MOST_BOXES:,} boxes, the limit. Cut the image into tiles."
                )
            x1, y1, x2, y2 = item.box
            if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
                kept.append(item)
                continue
            if not math.isfinite(x1 + y1 + x2 + y2):
                raise ValueError(f"the box {list(item.box)} is not finite")
            if x2 < x1 or y2 < y1:
                self.note_box(file, item, "has its corners swapped, and they are sorted")
                (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
            inside = (max(x1, 0.0), max(y1, 0.0), min(x2, float(width)), min(y2, float(height)))
            if inside[2] <= inside[0] or inside[3] <= inside[1]:
                self.note_box(file, item, "has no area in the image, and is dropped")
            # One pixel past the edge is how the benchmarks' own boxes are, and their scores depend on it.
            elif max(-x1, -y1, x2 - width, y2 - height) > 1:
                self.note_box(file, item, "passes the image's edge, and is clipped")
                kept.append(item._replace(box=inside))
            else:
                kept.append(item._replace(box=(x1, y1, x2, y2)))
        return tuple(kept)

    def check(self, asked: Sequence[str]) -> list[str]:
        """What a user should hear about these annotations.

        Raises if they have none of the ``asked`` classes, or spell one in another case.
        """
        found = {item.name for image in self.images for item in image.objects}
        absent = [name for name in asked if name not in found]
        twins = (group for group in spelled_twice({*found, *asked}) if set(group) & set(asked))
        respelled = [name for group in twins for name in group if name not in asked]
        names = f"Asked for {list(asked)}, found {sorted(found)}."
        if respelled:
            raise InputError(f"{self.source} writes {respelled} in another case; use one spelling. {names}")
        if len(absent) == len(asked):
            raise InputError(f"{self.source} has none of the classes. {names}")
        return [f"{self.source} has no box of {absent}. {names}"] * bool(absent) + brief_notes(self.problems)


class Split(NamedTuple):
    """A split that has been found, and not yet read."""

    source: Path  # the file or folder that makes it one
    read: Callable[[], Annotations]


Splits = dict[str | None, Split]  # by name; None if the dataset is not split


def brief_notes(problems: Iterable[Problem]) -> list[str]:
    """The first few, and a count of the others."""
    notes = list(dict.fromkeys(problem.message for problem in problems))
    more = len(notes) - _MOST_NOTES
    return notes[:_MOST_NOTES] + [f"`prob check` lists {counted(more, 'more note')}."] * (more > 0)


def box_around(xs: Sequence[float], ys: Sequence[float]) -> Box:
    """The smallest box that holds these points."""
    return min(xs), min(ys), max(xs), max(ys)


def image_size(path: Path, width: str | float | None, height: str | float | None) -> tuple[int, int]:
    """The annotated width and height or, where they are absent or 0, those of the upright image."""
    size = int(float(width or 0)), int(float(height or 0))
    if min(size) > 0:
        return size
    return upright_size(path)
