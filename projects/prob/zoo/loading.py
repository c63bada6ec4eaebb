"""Load a stored model, by itself or through MMEngine."""

from pathlib import Path
from typing import Any

from ..compat.checkpoints import replace_checkpoint_loaders
from ..devices import choose_device
from ..downloads import HUB_SCHEME
from ..engine.checkpoints import build_stored, load_from_hub, load_from_path, load_from_url
from ..models.detector import OpenWorldDetector
from .fetching import fetch_model
from .index import DEFAULT_MODEL, ZOO_SCHEME, find_model


def load_model(model: str | Path = DEFAULT_MODEL, device: str = "cpu") -> OpenWorldDetector:
    """A detector by its name, folder or checkpoint file, in eval mode, with ``dataset_meta`` and ``cfg``.

    It can be trained further, and ``mmdet.apis.inference_detector`` takes it. No code in the file is run.
    """
    return build_stored(_fetched(model)).to(choose_device(device))


def load_from_zoo(address: str, map_location: Any = "cpu") -> dict:
    """MMEngine's loader for ``prob://NAME``."""
    return load_from_path(_fetched(address), map_location)


def _fetched(model: str | Path) -> Path:
    return fetch_model(found) if (found := find_model(model)) else Path(model)


replace_checkpoint_loaders(
    {
        "": load_from_path,
        "http://": load_from_url,
        "https://": load_from_url,
        HUB_SCHEME: load_from_hub,
        ZOO_SCHEME: load_from_zoo,
    }
)
