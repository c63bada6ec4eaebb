"""Reading and writing files so that a kill or a full disk leaves nothing half written."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .errors import InputError


def write_atomically(path: Path, content: bytes, writer: str = "") -> None:
    """Afterwards ``path`` holds either all of ``content`` or what it held before.

    Processes that may write one path at the same time each give their own ``writer``.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{writer}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode())


def read_json(path: Path, object_hook: Callable[[dict], Any] | None = None) -> Any:
    try:
        return json.loads(path.read_bytes(), object_hook=object_hook)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def refuse_overwriting(output: Path | None, inputs: Iterable[Path | None]) -> None:
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError(f"Saving to {output} would overwrite the input. Name another file.")


def check_format_version(path: Path, found: object, supported: int) -> None:
    if found is None:
        raise InputError(f"{path} has no format version, so prob-owod did not write it.")
    if str(found) != str(supported):
        raise InputError(f"{path} has format version {found}, and we read {supported}. Upgrade prob-owod.")
