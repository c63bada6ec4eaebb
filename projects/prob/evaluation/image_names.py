"""Tell which of a split's images a file of detections means."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from ..datasets.formats.records import ImageRecord
from ..datasets.formats.split_roles import role_of
from ..files import same_content


def images_by_stem(images: Sequence[ImageRecord]) -> dict[str, int]:
    """The index of each image by its id, and by its stem if no other has it. Digits may come as a number."""
    by_stem = defaultdict(set)
    for index, image in enumerate(images):
        stem = image.path.stem
        for key in (stem, stem.lstrip("0") or "0") if stem.isdigit() else (stem,):
            by_stem[key].add(index)
    unique = {key: min(indices) for key, indices in by_stem.items() if len(indices) == 1}
    ids = {image.id: index for index, image in enumerate(images)}
    has_paths_for_ids = all(image.id.endswith(image.path.name) for image in images)
    return ids | unique if has_paths_for_ids else ids


def images_by_name(entries: list[dict], folder: Path, images: Sequence[ImageRecord]) -> dict[str, int]:
    """From the ids of a COCO file's ``entries`` to indices of ``images``. The file lies in ``folder``."""
    by_stem = defaultdict(list)
    for index, image in enumerate(images):
        by_stem[image.path.stem].append(index)
    names, indices = dict[int, PurePosixPath](), {}
    for entry in entries:
        name = PurePosixPath(entry["file_name"].replace("\\", "/"))
        written = folder / entry["path"] if entry.get("path") else None
        fits = {index: _fit(images[index].path, name, written) for index in by_stem[name.stem]}
        if not (best := [index for index, fit in fits.items() if fit == max(fits.values()) and fit]):
            continue
        if len(best) > 1:
            raise ValueError(f"{name} could be any of {len(best)} images; give its folder too")
        image = images[best[0]]
        if names.setdefault(best[0], name) != name:
            raise ValueError(f"both {names[best[0]]} and {name} could be {image.path}; keep one")
        size = entry.get("width") or image.width, entry.get("height") or image.height
        if tuple(map(float, size)) != (image.width, image.height):
            raise ValueError(f"its {name} is {size[0]} x {size[1]}, and not {image.width} x {image.height}")
        indices[str(entry["id"])] = best[0]
    return indices


def _fit(image: Path, name: PurePosixPath, written: Path | None) -> tuple[int, ...]:
    """How surely ``name``, of the same stem, means ``image``. Empty if it means another photo."""
    folders = Path(os.path.abspath(image)).parts[-2::-1], name.parts[-2::-1]  # noqa: PTH100
    shared = sum(takewhile(bool, map(eq, *folders)))
    fit = (shared, image.suffix == name.suffix)
    if written and written.is_file() and image.is_file():
        return (written.samefile(image), *fit) if same_content(written, image) else ()
    if shared < len(folders[1]):  # the path of another machine, or of another split
        ours, theirs = (next(filter(None, map(role_of, parts[:2])), None) for parts in folders)
        others = (parent / name for parent in image.absolute().parents)
        if (ours and theirs and ours != theirs) or (
            image.is_file() and any(other.is_file() and not same_content(other, image) for other in others)
        ):
            return ()
    return (False, *fit)
