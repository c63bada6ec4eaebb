"""PROB, the open-world object detector (Zohar et al., CVPR 2023), for MMDetection.

Importing the package fills MMDetection's registries.
"""

import sys
from pathlib import Path

from .compat import allow_missing_mmcv_ops
from .configs import config_path

__all__ = ["config_path", "load_model"]

allow_missing_mmcv_ops()

# MMDetection takes seconds to import, so the `prob` command leaves it to the subcommands that need it.
if not (sys.argv and Path(sys.argv[0]).name in ("prob", "prob.exe")):
    from .zoo.loading import load_model
