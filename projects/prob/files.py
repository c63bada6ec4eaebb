"""Reading and writing files so that a kill or a full disk leaves nothing half written."""

import filecmp
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .errors import InputError

MOST_TEXT_BYTES = 100 * 10**6  # a list of ids, or one image's labels
MOST_JSON_BYTES = 4 * 10**9  # COCO's largest file has half a gigabyte


@contextmanager
def writing_atomically(path: Path, writer: str = "") -> Iterator[BinaryIO]:
    """Afterwards ``path`` holds either all that was written or what it held before.

    Processes that may write one path at the same time each give their own ``writer``.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{name_digest(path.name + writer)}.partial")  # a name may have no room to grow
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, writer: str = "") -> None:
    """Afterwards ``path`` holds either ``content`` or what it held before."""
    with writing_atomically(path, writer) as file:
        file.write(content)


class JsonList:
    """Written an item at a time, so that memory does not grow with the list."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.length = file, 0

    def append(self, item: Any) -> None:
        """On a line of its own."""
        self.file.write(f"{',' if self.length else ''}\n{json.dumps(item)}".encode())
        self.length += 1


@contextmanager
def json_list(file: BinaryIO) -> Iterator[JsonList]:
    """A list at the file's current position."""
    file.write(b"[")
    yield JsonList(file)
    file.write(b"\n]")


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make ``folder``, and keep other processes of ours out of it. A kill lets go of it."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or use another folder.") from None
    with lock:
        yield


def refuse_oversized(path: Path | str, most: int = MOST_TEXT_BYTES) -> None:
    """Refuse a file of more than ``most`` bytes."""
    if (size := os.stat(path).st_size) > most:  # noqa: PTH116
        raise InputError(f"{path} has {size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f}. Split it up.")


def file_digest(path: Path) -> bytes:
    """The SHA-256 of its content."""
    return hashlib.sha256(path.read_bytes()).digest()


def name_digest(name: str) -> str:
    """Sixteen hexadecimal digits that stand for a name."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def same_content(first: Path | str, second: Path | str) -> bool:
    """Whether the two files hold the same bytes."""
    return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)  # noqa: PTH121


def path_from(folder: Path, path: Path) -> str:
    """The way from ``folder`` to ``path``, or its whole path where Windows has it on another drive."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte order mark."""
    refuse_oversized(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def read_lines(path: Path) -> list[str]:
    """Those that are not blank, without spaces around them."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def write_json(path: Path, content: Any) -> None:
    """Indented and in UTF-8, whole or not at all."""
    text = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    write_atomically(
        path, text.encode(errors="backslashreplace")
    )  # JSON's escape for a name that is no UTF-8


def read_json(path: Path, object_hook: Callable[[dict], Any] | None = None) -> Any:
    """Raises ``InputError`` if it is too large or no JSON."""
    refuse_oversized(path, MOST_JSON_BYTES)
    try:
        return json.loads(path.read_bytes(), object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def refuse_overwriting(output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse an ``output`` that is one of the ``inputs``."""
    if (
        output
        and output.exists()
        and any(path and path.exists() and output.samefile(path) for path in inputs)
    ):
        raise InputError(f"Saving to {output} would overwrite the input. Name another file.")


def check_format_version(path: Path, found: object, latest: int) -> None:
    """Refuse a file that is not ours, or is from a later release."""
    if found is None:
        raise InputError(f"{path} has no format version, so prob-owod did not write it.")
    if str(found) not in map(str, range(1, latest + 1)):
        raise InputError(f"{path} has format version {found}, and we read up to {latest}. Upgrade prob-owod.")
