"""What a command that runs a model does first."""

import gc

from ..process import keep_freed_memory, no_collection


def import_mmdetection() -> None:
    keep_freed_memory()
    with no_collection():
        from .. import registry  # noqa: F401

        gc.freeze()  # spares every later collection, and the one at exit, the libraries' million objects
