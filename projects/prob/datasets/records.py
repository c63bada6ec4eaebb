"""The one record type that every dataset format is read into."""

import math
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from ..classes import spelled_twice
from ..errors import InputError
from ..files import refuse_oversized

Box = tuple[float, float, float, float]  # 0-based x1 y1 x2 y2, in pixels
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MOST_PIXELS = 250 * 10**6  # a phone's largest photo has 200 million
MOST_IMAGE_BYTES = 2 * 10**9
MOST_BOXES = 10_000  # in one image


class LabelledObject(NamedTuple):
    name: str
    box: Box
    difficult: bool = False
    crowd: bool = False


class Problem(NamedTuple):
    file: Path
    message: str  # names the file
    fatal: bool = True  # or else mended in reading


@dataclass(frozen=True)
class ImageRecord:
    id: str
    path: Path
    width: int
    height: int
    objects: tuple[LabelledObject, ...]
    repeats: int = 1  # how often the split lists the image

    def resized(self, path: Path, width: int, height: int) -> "ImageRecord":
        """The record of a copy of the image."""
        x, y = width / self.width, height / self.height
        objects = (
            item._replace(box=(item.box[0] * x, item.box[1] * y, item.box[2] * x, item.box[3] * y))
            for item in self.objects
        )
        return ImageRecord(self.id, path, width, height, tuple(objects))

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
    dropped_boxes: int = 0
    clipped_boxes: int = 0
    problems: list[Problem] = field(default_factory=list)

    def usable(
        self, objects: Iterable[LabelledObject], width: int, height: int, file: Path | str
    ) -> tuple[LabelledObject, ...]:
        """Clip boxes that pass the image's edge and drop those with no area in it, noting both."""

        def note(what: str) -> None:
            corners = [round(value, 2) for value in item.box]
            self.problems.append(Problem(Path(file), f"{file}: the {item.name} at {corners} {what}.", False))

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
            inside = (max(x1, 0.0), max(y1, 0.0), min(x2, float(width)), min(y2, float(height)))
            if inside[2] <= inside[0] or inside[3] <= inside[1]:
                self.dropped_boxes += 1
                note("has no area in the image, and is dropped")
            # One pixel past the edge is how the benchmarks' own boxes are, and their scores depend on it.
            elif max(-x1, -y1, x2 - width, y2 - height) > 1:
                self.clipped_boxes += 1
                note("passes the image's edge, and is clipped")
                kept.append(item._replace(box=inside))
            else:
                kept.append(item)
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
        notes = [f"{self.source} has no box of {absent}. {names}"] if absent else []
        if self.dropped_boxes or self.clipped_boxes:
            notes.append(
                f"{self.source}: {self.dropped_boxes} boxes with no area dropped, "
                f"{self.clipped_boxes} clipped at the image's edge."
            )
        return notes


Splits = dict[str | None, Callable[[], Annotations]]  # how to read each; None if the dataset is not split


def image_size(path: Path, width: str | float | None, height: str | float | None) -> tuple[int, int]:
    """The annotated width and height or, where they are absent or 0, those of the upright image."""
    size = int(float(width or 0)), int(float(height or 0))
    if min(size) > 0:
        return size
    return upright_size(path)


def upright_size(path: Path, decode: bool = False) -> tuple[int, int]:
    """Width and height after the EXIF orientation, which is how OpenCV loads the image.

    The header is enough for that. Only ``decode`` finds out that a file is damaged or cut short.
    """
    try:
        refuse_oversized(path, MOST_IMAGE_BYTES)
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise InputError(
                    f"{path} is {image.width} x {image.height}, and the limit is "
                    f"{MOST_PIXELS // 10**6} million pixels. Shrink it."
                )
            on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            size = (image.height, image.width) if on_its_side else image.size
            if decode:
                image.draft("L", (1, 1))  # a JPEG at an eighth of its size
                image.load()
            return size
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image ({error})") from error


def as_on_disk(path: Path) -> Path:
    """macOS may store an accent apart from its letter, and a list of names does not follow."""
    if str(path).isascii():
        return path
    forms = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(Path.exists, (path, *forms)), path)


def files_below(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Names of the files that are not hidden, as text: a ``Path`` for each of 100,000 takes seconds."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        below = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (below + name for name in names if name.lower().endswith(suffixes) and name[0] != ".")
