"""Every patch of MMDetection, MMEngine, mmcv, timm and PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Within it, the attribute ``name`` of a module or class is ``value``."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
