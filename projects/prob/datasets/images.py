"""Find the images that would stop a run, before it starts."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from ..errors import InputError
from .records import ImageRecord, Problem, upright_size

_AT_A_TIME = 1024  # so that Ctrl-C, or the first problem, need not wait for the rest


def image_problems(images: Iterable[ImageRecord]) -> Iterator[Problem]:
    """Each image that is missing, damaged, too large, or of another size than its annotation says."""
    remaining = iter(images)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        while batch := list(islice(remaining, _AT_A_TIME)):
            yield from filter(None, pool.map(_problem, batch))


def _problem(image: ImageRecord) -> Problem | None:
    try:
        image.check_size(*upright_size(image.path, decode=True))
    except InputError as error:
        return Problem(image.path, str(error))
    return None
