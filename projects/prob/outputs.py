"""A command replaces only the files that it wrote. It knows them from a record in their folder."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError
from .files import check_format_version, file_digest, read_json, write_json

FORMAT_VERSION = 1
RECORD_FILE = ".prob-outputs.json"
RUN_FILE, TRAINING = "run.json", "training"  # a run's settings, and where `train` and `teach` work
WORK_DIGITS = 12  # in the name of their folder there
DETECTIONS_FILE, PAGE_FILE = "detections.json", "index.html"
TASKS_FILE, LABELLING_FILE = "label-studio-tasks.json", "label-studio-config.xml"
PICTURES, FRAMES = "pictures", "frames"
WRITTEN_BY = "prob detect"
_STAGING = ".prob-partial"
_DETECT_MARK = re.compile(
    rf'("description": ?|"model_version": ?|name="generator" content=)"{WRITTEN_BY}"'.encode()
)

# For each group, each file's name below the folder and its digests: two while it is being replaced.
Record = dict[str, dict[str, list[str]]]


class Outputs:
    """A group of files that are written together, and replaced together. The caller holds the folder."""

    def __init__(self, folder: Path, group: str) -> None:
        self.folder, self.group = folder, group

    def earlier(self) -> dict[str, list[str]]:
        """The files of this group that the record lists, with their digests."""
        return read_record(self.folder).get(self.group, {})

    def check(self, names: Iterable[Path | str]) -> None:
        """Refuse, unless the earlier files are as they were written, and ``names`` are theirs or free."""
        earlier = self.earlier()
        for name in dict.fromkeys([*(Path(name).as_posix() for name in names), *earlier]):
            path = self.folder / name
            blocked = [folder for folder in Path(name).parents if (self.folder / folder).is_file()]
            if name not in earlier and (blocked or path.exists() or path.is_symlink()):
                taken = self.folder / blocked[0] if blocked else path
                raise InputError(
                    f"{taken} is not from this command and is left as it is. Use another folder."
                )
            if path.exists() and not _has_digest(path, earlier[name]):
                raise InputError(
                    f"{path} has changed since it was written, and is left as it is. "
                    "Move it away, or use another folder."
                )

    @contextmanager
    def replacing(self, last: str = "") -> Iterator[Path]:
        """Gives an empty folder. When the block ends, its files take the place of the whole earlier group.

        Until then the earlier files stay as they are. ``last`` appears only once all the others have.
        """
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)  # a killed command's
        staging.mkdir(parents=True)
        try:
            yield staging
            files = (path for path in staging.rglob("*") if path.is_file())
            new = {path.relative_to(staging).as_posix(): [file_digest(path).hex()] for path in files}
            self.check(new)
            earlier = self.earlier()
            self._record({name: earlier.get(name, []) + new.get(name, []) for name in earlier | new})
            for name in earlier.keys() - new.keys():
                self._delete(name)
            for name in sorted(new, key=lambda name: (name == last, name)):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(staging / name, self.folder / name)
            self._record(new)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _record(self, files: dict[str, list[str]]) -> None:
        write_record(self.folder, {**read_record(self.folder), self.group: files})

    def _delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first that still holds something
            for folder in Path(name).parents[:-1]:
                (self.folder / folder).rmdir()


def write_record(folder: Path, record: Record) -> None:
    """Save the folder's record of outputs."""
    write_json(folder / RECORD_FILE, {"format_version": FORMAT_VERSION, "groups": record})


def read_record(folder: Path) -> Record:
    """The folder's record of outputs, by group."""
    path = folder / RECORD_FILE
    if not path.is_file():
        return _unrecorded(folder)
    stored = read_json(path)
    check_format_version(path, stored.get("format_version"), FORMAT_VERSION)
    names = (Path(name) for files in stored["groups"].values() for name in files)
    if any(name.anchor or ".." in name.parts for name in names):
        raise InputError(f"{path} names files outside its folder, so prob-owod did not write it.")
    return stored["groups"]


def our_outputs(folder: Path, suffixes: tuple[str, ...]) -> set[Path]:
    """The files of these kinds that our commands wrote to ``folder``, and the folders that they work in."""
    named = (item for files in read_record(folder).values() for item in files.items())
    files = ((folder / name, digests) for name, digests in named if name.lower().endswith(suffixes))
    work = folder.glob(f"{TRAINING}/{'[0-9a-f]' * WORK_DIGITS}") if (folder / RUN_FILE).is_file() else ()
    return {*(path for path, digests in files if _has_digest(path, digests)), *work}


def painted_among(photos: Iterable[Path]) -> list[Path]:
    """The pictures of ``prob detect``: they have the photos' names and often sizes, and boxes painted in."""
    suspects = {photo.resolve(): photo for photo in photos if PICTURES in os.path.abspath(photo)}  # noqa: PTH100
    suffixes = tuple({photo.suffix.lower() for photo in suspects})
    folders = {folder for photo in suspects for folder in photo.parents if folder.name == PICTURES}
    ours = (path for at in folders for path in our_outputs(at.parent, suffixes) if path.is_relative_to(at))
    return sorted(suspects[path] for path in ours if path in suspects)


def _has_digest(path: Path, digests: list[str]) -> bool:
    return path.is_file() and file_digest(path).hex() in digests


def _unrecorded(folder: Path) -> Record:
    """The record of a folder of version 0.1.0, from its ``detections.json`` and ``run.json``."""
    groups: dict[str, list[Path]] = {}
    if _is_from_detect(folder / DETECTIONS_FILE):
        files = (folder / name for name in (DETECTIONS_FILE, PAGE_FILE, TASKS_FILE, LABELLING_FILE))
        groups["detect"] = list(filter(_is_from_detect, files))
        for image in read_json(folder / DETECTIONS_FILE)["images"]:
            kinds = (PICTURES, FRAMES) if "frame" in image else (PICTURES,)
            if not ((name := Path(image["file_name"])).anchor or ".." in name.parts):
                groups["detect"] += [folder / kind / name for kind in kinds]
    with suppress(InputError, OSError, LookupError, TypeError):  # no run.json, or not ours
        settings = read_json(folder / RUN_FILE)["settings"]
        patterns = {"results": ["model.safetensors", "results.json"], "configs": ["configs/t*-*.py"]}
        if "weights" in settings:  # of `train` or `teach`
            files_of_model = ["report.json", "report.html", "exemplars/*.json", "exemplars/images/*.jpg"]
            patterns = {"model": ["model.safetensors", *files_of_model]}
        elif any(folder.glob("scenes-seed-*")):
            patterns["demo"] = ["before.png", "after.png", "shuffled.json"]
        groups |= {group: [path for p in some for path in folder.glob(p)] for group, some in patterns.items()}
    return {
        group: {
            path.relative_to(folder).as_posix(): [file_digest(path).hex()] for path in paths if path.is_file()
        }
        for group, paths in groups.items()
    }


def _is_from_detect(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_DETECT_MARK.search(file.read(300)))
