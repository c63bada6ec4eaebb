"""Bring a zoo model into the cache: download the authors' archive, check it and convert it."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import safetensors

from ..downloads import download, mirrored, one_at_a_time
from ..errors import InputError
from .convert import convert_checkpoint
from .index import ZooModel, zoo_models

_ARCHIVE = "prob-release"


def fetch_model(model: ZooModel, source: Path | None = None) -> Path:
    """The model's file. ``source`` is the archive or the one checkpoint, if the user has fetched it."""
    if not model.url or _is_whole(model.path):
        return model.path
    with one_at_a_time(model.path.parent / "conversion"):
        if _is_whole(model.path):  # another rank was quicker
            return model.path
        if source:
            _convert_from(source, model)
            return model.path
        by_hand = f"Download it in a browser, and run `prob zoo get {model.name} --from FILE`."
        archive = download(mirrored(model.url, _ARCHIVE), model.path.with_name(_ARCHIVE), by_hand)
        try:
            _convert_from(archive, model)
        except InputError as error:
            archive.unlink()
            raise InputError(f"What {model.url} gave is refused: {error}\n{by_hand}") from error
        archive.unlink()  # not after Ctrl-C or a full disk, when it is still of use
    return model.path


def _is_whole(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "pt"):
            return True
    except (OSError, safetensors.SafetensorError):
        return False


def _convert_from(source: Path, wanted: ZooModel) -> None:
    """An archive gives all its models at once, so that it is downloaded once and need not be kept."""
    unpacked, members = wanted.path.with_name(".unpacked.pth"), 0
    try:
        for model, file in _models_in(source):
            members += 1
            if not _is_whole(model.path):
                with unpacked.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                with suppress(*(() if model == wanted else (InputError,))):
                    _convert(unpacked, model)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{source} is damaged or cut short ({error}).") from error
    finally:
        unpacked.unlink(missing_ok=True)
    if not members:
        _convert(source, wanted)
    elif not _is_whole(wanted.path):
        raise InputError(f"{source} holds no {wanted.member}.")


def _models_in(archive: Path) -> Iterator[tuple[ZooModel, IO[bytes]]]:
    """Nothing is unpacked under its own name, so a name cannot lead out of the cache."""
    by_member = {Path(model.member).parts: model for model in zoo_models().values() if model.member}
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as packed:
            for entry in packed:
                if (model := by_member.get(Path(entry.name).parts[-3:])) and (
                    file := packed.extractfile(entry)
                ):
                    yield model, file
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                if model := by_member.get(Path(name).parts[-3:]):
                    yield model, zipped.open(name)


def _convert(checkpoint: Path, model: ZooModel) -> None:
    benchmark, _, file = Path(str(model.member)).parts  # such as MOWODB/PROB/t2.pth
    model.path.unlink(missing_ok=True)
    convert_checkpoint(checkpoint, model.path, benchmark, int(Path(file).stem.removeprefix("t")))
