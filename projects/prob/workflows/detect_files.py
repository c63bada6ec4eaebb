"""The files that ``prob detect`` reads, and the folder that it writes. Cheap to import."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..datasets.records import IMAGE_SUFFIXES, files_below
from ..errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v")
DETECTIONS_FILE, PAGE_FILE = "detections.json", "index.html"
TASKS_FILE, LABELLING_FILE = "label-studio-tasks.json", "label-studio-config.xml"
PICTURES, FRAMES = "pictures", "frames"
WRITTEN_BY = "prob detect"
_OUR_MARK = re.compile(
    rf'("description": ?|"model_version": ?|name="generator" content=)"{WRITTEN_BY}"'.encode()
)


class Sources(NamedTuple):
    """Each file once, by its name below ``root``, the deepest folder that holds them all."""

    root: Path
    files: dict[Path, Path]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_sources(paths: Sequence[Path], out: Path) -> Sources:
    """Folders are searched for photos. A video counts only if it is named itself."""
    written = [(out / name).resolve() for name in (PICTURES, FRAMES)]

    def is_written(path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, written))

    files, folders = set(), []
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (a link keeps its own name)
        if not path.exists():
            raise InputError(f"There is no photo or folder at {path}.")
        if is_written(path):
            raise InputError(f"{path} is where the pictures would be written. Use another --out.")
        if path.is_dir():
            files |= {
                path / name for name in files_below(path, IMAGE_SUFFIXES) if not is_written(path / name)
            }
        elif path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
            files.add(path)
        else:
            kinds = ", ".join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
            raise InputError(f"{path} is not a photo or a video. These kinds are read: {kinds}.")
        folders.append(path if path.is_dir() else path.parent)
    if not files:
        raise InputError(f"There are no photos in {', '.join(map(str, paths))}.")
    root = Path(os.path.commonpath(folders))
    return Sources(root, {file.relative_to(root): file for file in sorted(files)})


def check_out(out: Path, names: Iterable[Path], label_studio: bool) -> None:
    """Refuse to replace anything but what ``prob detect`` wrote."""
    files = (DETECTIONS_FILE, PAGE_FILE, *((TASKS_FILE, LABELLING_FILE) if label_studio else ()))
    targets = [out / name for name in files if not _is_ours(out / name)]
    if not _is_ours(out / DETECTIONS_FILE):
        targets += [out / folder / name for name in names for folder in (PICTURES, FRAMES)]
    if taken := next((path for path in targets if path.exists()), None):
        raise InputError(f"{taken} is not from `prob detect` and is left as it is. Use another --out.")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_OUR_MARK.search(file.read(300)))
