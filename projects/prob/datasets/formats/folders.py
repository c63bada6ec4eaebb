"""Find files in folders, and say what was passed over."""

import os
import unicodedata
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError, counted, some_of
from ...files import same_content
from ...outputs import DETECTIONS_FILE, RECORD_FILE, RUN_FILE, our_outputs
from ..images.pixels import IMAGE_SUFFIXES, is_picture
from .records import Problem

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mts", ".mpg", ".mpeg", ".wmv", ".3gp")
_UNREAD_PICTURES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2"),
    *(".dcm", ".exr", ".jxl", ".psd", ".svg", ".tga"),
)
_LABEL_SUFFIXES = (".txt", ".xml", ".json")
_MARKS_OF_OUTPUT = {RECORD_FILE, DETECTIONS_FILE, RUN_FILE}


class Listing(NamedTuple):
    """The files below a folder, and what was left out."""

    names: list[str]  # below the folder, sorted. As text: a ``Path`` for each of 100,000 takes seconds.
    problems: list[Problem]  # a folder that cannot be read is a fault, and the rest are notes


def files_below(
    folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, named: Collection[str] = ()
) -> Listing:
    """Through links too, and each folder once. Hidden files and our commands' outputs are passed over.

    The paths that are ``named`` are read apart from this search, and so get no note.
    """
    names, problems, passed = list[str](), list[Problem](), defaultdict[str, list[str]](list)
    ours = set[str]()
    visited = {os.path.realpath(parent) for parent in folder.resolve().parents}
    waiting = deque([""])  # links come last, so that a folder goes by its own name
    while waiting:
        below = waiting.pop()
        place = folder / below
        if (real := os.path.realpath(place)) in visited:
            passed["a link to a folder that is searched already, or lies above"].append(below)
            continue
        visited.add(real)
        try:
            entries = sorted(os.scandir(place), key=lambda entry: entry.name)
            if not _MARKS_OF_OUTPUT.isdisjoint(entry.name for entry in entries):
                ours |= {path.relative_to(folder).as_posix() for path in our_outputs(place, suffixes)}
        except OSError as error:
            problems.append(Problem(place, f"{place} cannot be searched ({error.strerror})."))
            continue
        for entry in entries:
            name, is_hidden = below + entry.name, entry.name.startswith(".")
            if name in ours:
                passed["written by prob"].append(name)
            elif not is_hidden and _is_folder(entry):
                (waiting.appendleft if entry.is_symlink() else waiting.append)(f"{name}/")
            elif not is_hidden and name.lower().endswith(suffixes):
                names.append(name)
            elif suffixes == IMAGE_SUFFIXES and entry.path not in named and (reason := _why_no_photo(entry)):
                passed[reason].append(name)
    for reason, some in passed.items():
        message = f"{folder}: {counted(len(some), 'item')} passed over ({reason}): {some_of(some)}."
        problems.append(Problem(folder, message, fatal=False))
    return Listing(sorted(names), problems)


def _is_folder(entry: os.DirEntry) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def _why_no_photo(entry: os.DirEntry) -> str | None:
    """``None`` for what nobody would take for one."""
    name = entry.name.lower()
    if name.startswith("."):
        inside = (
            (file for _, _, files in os.walk(entry.path) for file in files) if _is_folder(entry) else [name]
        )
        is_ours_or_forks = name.startswith(("._", ".prob-"))  # macOS keeps a file's attributes in ._NAME
        has_photos = not is_ours_or_forks and any(file.lower().endswith(IMAGE_SUFFIXES) for file in inside)
        return "hidden" if has_photos else None
    if name.endswith(_LABEL_SUFFIXES):
        return None
    if name.endswith(VIDEO_SUFFIXES):
        return "a video, which `prob detect` reads only if you name it"
    if name.endswith(_UNREAD_PICTURES):
        return "a kind of picture that is not read; save it as JPEG or PNG"
    if not os.path.isfile(entry.path):  # noqa: PTH113
        return "a link that leads nowhere" if entry.is_symlink() else None
    return "a picture without a picture's suffix" if is_picture(entry.path) else None


class Finder:
    """Finds the file that a name in a list means. Each folder is listed once.

    macOS may store an accent apart from its letter, and Windows hides the case of a suffix.
    """

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, str]] = {}

    def find(self, folder: Path | str, name: str) -> str | None:
        """The path of the file that an annotation calls ``name``, or ``None``."""
        parent, _, last = os.path.join(folder, name.replace("\\", "/")).replace(os.sep, "/").rpartition("/")  # noqa: PTH118
        if parent not in self._listings:
            self._listings[parent] = self._list(parent)
        listing = self._listings[parent]
        return listing.get(last) or listing.get(_as_typed(last))

    @staticmethod
    def _list(parent: str) -> dict[str, str]:
        if not (folder := existing_folder(f"{parent}/")):
            return {}
        paths = {entry.name: entry.path for entry in os.scandir(folder) if not _is_folder(entry)}
        return {_as_typed(name): path for name, path in paths.items()} | paths


def existing_folder(path: str) -> str | None:
    """However its accents are stored."""
    return next(
        filter(os.path.isdir, (path, *(unicodedata.normalize(f, path) for f in ("NFC", "NFD")))), None
    )


def _as_typed(name: str) -> str:
    stem, dot, suffix = unicodedata.normalize("NFC", name).rpartition(".")
    return stem + dot + suffix.lower()


def only_one(what: str, guesses: Iterable[Path | str | None]) -> Path | None:
    """The guess at ``what`` that exists. Copies count as one, and two that differ are an error."""
    first = None
    for guess in filter(None, guesses):
        if first and not same_content(first, guess):
            raise InputError(f"{what} could be {first} or {guess}, which differ. Move one away.")
        first = first or guess
    return Path(first) if first else None
