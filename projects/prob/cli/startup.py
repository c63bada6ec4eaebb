"""What a command that runs a model does first."""

import gc
import sys
from contextlib import redirect_stdout

from ..process import keep_freed_memory, no_collection


def import_mmdetection() -> None:
    keep_freed_memory()
    with no_collection(), redirect_stdout(sys.stderr):  # the onedl fork prints as it is imported
        from .. import registry  # noqa: F401

        gc.freeze()  # spares every later collection, and the one at exit, the libraries' million objects
