"""The files that ``prob detect`` reads, and the folder that it writes. Cheap to import."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...datasets.formats.folders import VIDEO_SUFFIXES, files_below
from ...datasets.formats.records import Problem
from ...datasets.images.pixels import IMAGE_SUFFIXES, is_picture
from ...errors import InputError, some_of
from ...files import name_digest
from ...outputs import (
    DETECTIONS_FILE,
    FRAMES,
    LABELLING_FILE,
    PAGE_FILE,
    PICTURES,
    TASKS_FILE,
    Outputs,
    painted_among,
)

_KEPT_AS_THEY_ARE = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")
_LONGEST_NAME = 60  # characters, of up to 4 bytes each
_FRAME_OF_0_1_0 = re.compile(rf"{FRAMES}/.*/\d+\.jpg")


class Sources(NamedTuple):
    """Each file once, by its name below ``root``, the deepest folder that holds them all."""

    root: Path
    files: dict[Path, Path]
    problems: list[Problem]


def is_video(path: Path) -> bool:
    """By its suffix."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def common_folder(folders: Iterable[Path]) -> Path:
    """The deepest folder that holds all of them."""
    try:
        return Path(os.path.commonpath(list(map(os.path.abspath, folders))))
    except ValueError:
        raise InputError("These files lie on different drives. Put them on one.") from None


def find_sources(paths: Sequence[Path]) -> Sources:
    """Folders are searched for photos. A video counts only if it is named itself."""
    files, folders, problems = set(), [], []
    named = dict.fromkeys(map(os.path.abspath, paths))  # not resolved: a link keeps its own name
    for path in map(Path, named):
        if not path.exists():
            raise InputError(f"There is no photo or folder at {path}.")
        if path.is_dir():
            listing = files_below(path, named=named)
            files |= {path / name for name in listing.names}
            problems += listing.problems
        elif path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES or is_picture(path):
            files.add(path)
        else:
            kinds = ", ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
            raise InputError(f"{path} is not a photo or a video. These kinds are read: {kinds}.")
        folders.append(path if path.is_dir() else path.parent)
    if painted := painted_among(files):
        files -= set(painted)
        note = f"Passed over, having boxes painted in by `prob detect`: {some_of(painted)}."
        problems.append(Problem(painted[0], note, fatal=False))
    if not files:
        reasons = (problem.message for problem in problems)
        raise InputError(" ".join([f"There are no photos in {', '.join(map(str, paths))}.", *reasons]))
    root = common_folder(folders)
    return Sources(root, {file.relative_to(root): file for file in sorted(files)}, problems)


def picture_name(name: Path) -> Path:
    """The photo's own, or else a JPEG's, for a kind that browsers do not show or that is slow to write."""
    if name.suffix.lower() in _KEPT_AS_THEY_ARE:
        return name
    # The digest keeps it apart from a converted copy beside the photo, such as IMG_1.HEIC.jpg.
    return name.with_name(f"{name.name[:_LONGEST_NAME]}.{name_digest(name.name)[:8]}.jpg")


def detect_outputs(out: Path) -> Outputs:
    """The files that ``prob detect`` owns in ``out``."""
    return Outputs(out, "detect")


def check_out(out: Path, sources: Sources, label_studio: bool) -> None:
    """Refuse now what would be refused once the work is done."""
    outputs = detect_outputs(out)
    earlier = outputs.earlier()
    photos = [name for name in sources.files if not is_video(name)]
    names = [DETECTIONS_FILE, PAGE_FILE, *(TASKS_FILE, LABELLING_FILE) * label_studio]
    outputs.check([*names, *(PICTURES / picture_name(name) for name in photos)])
    if replaced := {(out / name).resolve() for name in earlier} & set(
        map(Path.resolve, sources.files.values())
    ):
        raise InputError(f"{min(replaced)} is an output that this run would replace. Use another --out.")
    if any(map(_FRAME_OF_0_1_0.fullmatch, earlier)):  # today's frames can be made again, under the same names
        raise InputError(
            f"{out / FRAMES} is of version 0.1.0, and a saved review may need it. Use another --out."
        )
