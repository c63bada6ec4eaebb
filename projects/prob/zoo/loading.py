"""Load a stored model."""

from pathlib import Path
from typing import Any

from ..devices import choose_device
from ..engine.checkpoints import build_stored, load_from_path
from ..models.detector import PROBDETR
from .fetching import fetch_model
from .index import DEFAULT_MODEL, find_model


def load_model(model: str | Path = DEFAULT_MODEL, device: str = "cpu") -> PROBDETR:
    """A detector by its name, folder or checkpoint file, in eval mode, with ``dataset_meta`` and ``cfg``.

    It can be trained further, and ``mmdet.apis.inference_detector`` takes it. No code in the file is run.
    """
    return build_stored(_fetched(model)).to(choose_device(device))


def load_from_zoo(address: str, map_location: Any = "cpu") -> dict:
    """MMEngine's loader for ``prob://NAME``."""
    return load_from_path(_fetched(address), map_location)


def _fetched(model: str | Path) -> Path:
    return fetch_model(found) if (found := find_model(model)) else Path(model)
