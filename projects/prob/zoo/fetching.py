"""Bring a zoo model into the cache: download the authors' archive, check it and convert it."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import safetensors

from ..downloads import download, mirrored, one_at_a_time
from ..errors import InputError
from .convert import convert_checkpoint
from .index import ZooModel, zoo_models

_ARCHIVE = "prob-release"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


def fetch_model(model: ZooModel, source: Path | None = None) -> Path:
    """The model's file. ``source`` is the archive or the one checkpoint, if the user has fetched it."""
    if not model.url or (_is_whole(model.path) and not source):
        return model.path
    with one_at_a_time(model.path.parent / "conversion"):
        if source:
            (_convert if source.suffix.lower() == ".pth" else _convert_archive)(source, model)
        elif not _is_whole(model.path):  # or else another rank was quicker
            _download(model.url, model)
    return model.path


def _is_whole(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "pt"):
            return True
    except (OSError, safetensors.SafetensorError):
        return False


def _download(url: str, model: ZooModel) -> None:
    by_hand = f"Download and unpack it by hand, and run `prob zoo get {model.name} --from {model.member}`."
    archive = download(mirrored(url, _ARCHIVE), model.path.with_name(_ARCHIVE), by_hand)
    try:
        _convert_archive(archive, model)
    except InputError as error:
        archive.unlink()
        raise InputError(f"What {url} gave is refused: {error}\n{by_hand}") from error
    archive.unlink()  # not after Ctrl-C or a full disk, when it is still of use


def _convert_archive(archive: Path, wanted: ZooModel) -> None:
    """It gives all its models at once, so that it is downloaded once and need not be kept."""
    unpacked, found = wanted.path.with_name(".unpacked.pth"), False
    try:
        for model, file in _models_in(archive):
            with unpacked.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            found |= model == wanted
            try:
                _convert(unpacked, model)
            except InputError:
                if model == wanted:
                    raise
    except _DAMAGE as error:
        raise InputError(f"{archive} is damaged or cut short ({error}).") from error
    finally:
        unpacked.unlink(missing_ok=True)
    if not found:
        raise InputError(f"{archive} is damaged, or is no zip or tar archive that holds {wanted.member}.")


def _models_in(archive: Path) -> Iterator[tuple[ZooModel, IO[bytes]]]:
    """Nothing is unpacked under its own name, so a name cannot lead out of the cache."""
    by_member = {Path(model.member).parts: model for model in zoo_models().values() if model.member}
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as packed:
            for entry in packed:
                model = by_member.get(Path(entry.name).parts[-3:])
                if model and (file := packed.extractfile(entry)):
                    yield model, file
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                if model := by_member.get(Path(name).parts[-3:]):
                    yield model, zipped.open(name)


def _convert(checkpoint: Path, model: ZooModel) -> None:
    benchmark, _, file = Path(str(model.member)).parts  # such as MOWODB/PROB/t2.pth
    converted = model.path.with_name(".converted.safetensors")
    converted.unlink(missing_ok=True)
    convert_checkpoint(checkpoint, converted, benchmark, int(Path(file).stem.removeprefix("t")))
    converted.replace(model.path)
