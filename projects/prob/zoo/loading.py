"""Load a stored model."""

from pathlib import Path

from ..engine.checkpoints import build_stored
from ..registry import PROBDETR
from .shipped import DEFAULT_MODEL, model_path


def load_model(model: str | Path = DEFAULT_MODEL, device: str = "cpu") -> PROBDETR:
    """A detector by its name, folder or checkpoint file, in eval mode, with ``dataset_meta`` and ``cfg``.

    It can be trained further, and ``mmdet.apis.inference_detector`` takes it. No code in the file is run.
    """
    return build_stored(model_path(model)).to(device)
