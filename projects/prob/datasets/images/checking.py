"""Find the images that would stop a run, before it starts."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from ...errors import InputError
from ...files import file_digest
from ..formats.records import ImageRecord, Problem
from .pixels import decoded_size, unread_pages

_AT_A_TIME = 1024  # so that Ctrl-C, or the first problem, need not wait for the rest


def image_problems(images: Iterable[ImageRecord]) -> Iterator[Problem]:
    """Each image that is missing, damaged, too large, or of another size than its annotation says."""
    return filter(None, _for_each(_problem, images))


def checked_digest(images: Iterable[ImageRecord]) -> str:
    """A digest of the files' content. Raises at the first that has a problem."""
    return hashlib.sha256(b"".join(_for_each(_checked_digest, images))).hexdigest()


def _for_each[Result](
    work: Callable[[ImageRecord], Result], images: Iterable[ImageRecord]
) -> Iterator[Result]:
    remaining = iter(images)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        while batch := list(islice(remaining, _AT_A_TIME)):
            yield from pool.map(work, batch)


def _problem(image: ImageRecord) -> Problem | None:
    try:
        image.check_size(*decoded_size(image.path))
        note = unread_pages(image.path)
    except InputError as error:
        return Problem(image.path, str(error))
    return Problem(image.path, note, fatal=False) if note else None


def _checked_digest(image: ImageRecord) -> bytes:
    if (problem := _problem(image)) and problem.fatal:
        raise InputError(f"{problem.message.rstrip('.')}. `prob check` lists every such image.")
    return file_digest(image.path)
