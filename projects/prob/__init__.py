"""PROB, the open-world object detector (Zohar et al., CVPR 2023), for MMDetection.

Importing the package fills MMDetection's registries.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .compat import allow_missing_mmcv_ops
from .configs import config_path

if TYPE_CHECKING:
    from .zoo.loading import load_model

__all__ = ["config_path", "load_model"]

allow_missing_mmcv_ops()

# MMDetection takes seconds to import, so the `prob` command leaves it to the subcommands that need it.
if not (sys.argv and Path(sys.argv[0]).name in ("prob", "prob.exe")):
    from . import registry  # noqa: F401


def __getattr__(name: str) -> Any:
    if name != "load_model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .zoo.loading import load_model

    return load_model
