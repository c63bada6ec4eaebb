"""Settings of the whole process for our own commands. Importing the package leaves none of them changed."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@contextmanager
def no_collection() -> Iterator[None]:
    """While millions of objects are built, Python's cycle collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def lift_pillows_limit() -> None:
    """It is below a phone's largest photos, and our readers have a limit of their own."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None


def keep_freed_memory() -> None:
    """glibc hands a freed tensor's pages back to the system, which must then zero new ones for the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**27)
        mallopt(_M_TRIM_THRESHOLD, 2**29)
