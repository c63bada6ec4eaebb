"""PROB, the open-world object detector (Zohar et al., CVPR 2023), for MMDetection.

Importing the package fills MMDetection's registries.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .compat import allow_missing_mmcv_ops
from .configs import config_path
from .datasets.benchmarks import benchmark_tasks
from .process import no_collection

if TYPE_CHECKING:
    from .models.acceleration import accelerate
    from .workflows.detector import Detector
    from .zoo.loading import load_model

__all__ = ["Detector", "accelerate", "benchmark_tasks", "config_path", "load_model"]
_IMPORTED_ON_USE = {
    "Detector": ".workflows.detector",
    "accelerate": ".models.acceleration",
    "load_model": ".zoo.loading",
}

allow_missing_mmcv_ops()

# MMDetection takes seconds to import, so the `prob` command leaves it to the subcommands that need it.
if not (sys.argv and Path(sys.argv[0]).name in ("prob", "prob.exe")):
    with no_collection():
        from . import registry  # noqa: F401


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)
