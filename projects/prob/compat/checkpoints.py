"""MMEngine's checkpoints under ``weights_only=True``, and our readers in the place of its own."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from numpy._core import multiarray


def _history_statistic(owner: object, name: str) -> Any:
    # HistoryBuffer pickles its methods through getattr, which would otherwise reach any code.
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise ValueError(f"it asks for the attribute {name!r}")
    return getattr(HistoryBuffer, name)


def load_pickle(path: Path, map_location: Any) -> Any:
    """``torch.load`` that runs no code, and reads MMEngine's checkpoints and those of PROB's authors."""
    array_builders = [
        (getattr(multiarray, name), f"numpy.{core}.multiarray.{name}")
        for name in ("_reconstruct", "scalar")
        for core in ("core", "_core")  # NumPy 1 and 2
    ]
    dtypes = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64", "bool")]
    allowed: list[Any] = [Namespace, HistoryBuffer, np.ndarray, np.dtype, *array_builders, *dtypes]
    with torch.serialization.safe_globals([*allowed, (_history_statistic, "builtins.getattr")]):
        return torch.load(path, map_location=map_location, weights_only=True)


def replace_checkpoint_loaders(by_scheme: Mapping[str, Callable]) -> None:
    """They then serve ``load_from``, ``init_cfg``, ``tools/test.py`` and ``init_detector``, for any model."""
    for scheme, loader in by_scheme.items():
        CheckpointLoader.register_scheme(scheme, loader, force=True)
