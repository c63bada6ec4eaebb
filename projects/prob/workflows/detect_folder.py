"""The photos that ``prob detect`` reads, and the folder that it writes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..datasets.records import IMAGE_SUFFIXES
from ..errors import InputError
from ..files import read_json

DETECTIONS_FILE = "detections.json"
PICTURES = "pictures"
WRITTEN_BY = "prob detect"


def find_photos(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each photo once, by its name below the deepest folder that holds them all."""
    pictures = (out / PICTURES).resolve()
    photos, folders = set(), []
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (a link keeps its own name)
        if not path.exists():
            raise InputError(f"There is no photo or folder at {path}.")
        if path.resolve().is_relative_to(pictures):
            raise InputError(f"{path} is where the pictures would be written. Use another --out.")
        if path.is_dir():
            photos |= {
                item for item in path.rglob("*") if _is_photo(item) and pictures not in item.resolve().parents
            }
        elif _is_photo(path, named=True):
            photos.add(path)
        else:
            raise InputError(f"{path} is not a photo. These kinds are read: {', '.join(IMAGE_SUFFIXES)}.")
        folders.append(path if path.is_dir() else path.parent)
    if not photos:
        raise InputError(f"There are no photos in {', '.join(map(str, paths))}.")
    root = os.path.commonpath(folders)
    return {photo.relative_to(root): photo for photo in sorted(photos)}


def _is_photo(path: Path, named: bool = False) -> bool:
    # macOS leaves a hidden ._NAME.jpg, which is no image, beside each photo on a memory card.
    hidden = path.name.startswith(".") and not named
    return path.suffix.lower() in IMAGE_SUFFIXES and not hidden and not path.is_dir()


def check_out(out: Path, names: Sequence[Path]) -> None:
    """Refuse to replace anything but what ``prob detect`` wrote."""
    ours = False
    with suppress(OSError, InputError, KeyError, TypeError):
        ours = read_json(out / DETECTIONS_FILE)["info"]["description"] == WRITTEN_BY
    targets = [out / DETECTIONS_FILE, *(out / PICTURES / name for name in names)]
    if not ours and (taken := [path for path in targets if path.exists()]):
        raise InputError(f"{taken[0]} is not from `prob detect` and is left as it is. Use another --out.")
