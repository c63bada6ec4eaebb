"""PROB, the open-world object detector (Zohar et al., CVPR 2023), for MMDetection.

Importing the package fills MMDetection's registries. In an MMDetection checkout it is also ``projects.prob``.
"""

import sys
from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config_files import config_path as config_path
    from .datasets.protocol.benchmarks import benchmark_tasks as benchmark_tasks
    from .engine.exemplar_selectors import EXEMPLAR_SELECTORS as EXEMPLAR_SELECTORS
    from .inference.detector import Detector as Detector
    from .models.detector import OpenWorldDetector as OpenWorldDetector
    from .models.fast.acceleration import accelerate as accelerate
    from .models.objectness import ProbObjectnessHead as ProbObjectnessHead
    from .models.outputs import DecoderOutputs as DecoderOutputs
    from .pseudo_labels.sources import PSEUDO_LABEL_SOURCES as PSEUDO_LABEL_SOURCES
    from .workflows.run.recipe import stage_settings as stage_settings
    from .zoo.loading import load_model as load_model

_NAME = "prob_owod"
_IMPORTED_ON_USE = {
    "EXEMPLAR_SELECTORS": ".engine.exemplar_selectors",
    "PSEUDO_LABEL_SOURCES": ".pseudo_labels.sources",
    "DecoderOutputs": ".models.outputs",
    "Detector": ".inference.detector",
    "OpenWorldDetector": ".models.detector",
    "ProbObjectnessHead": ".models.objectness",
    "accelerate": ".models.fast.acceleration",
    "benchmark_tasks": ".datasets.protocol.benchmarks",
    "config_path": ".config_files",
    "load_model": ".zoo.loading",
    "stage_settings": ".workflows.run.recipe",
}
__all__ = list(_IMPORTED_ON_USE)


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)


def _start() -> None:
    from .compat.mmcv_ops import allow_missing_mmcv_ops
    from .process import no_collection

    allow_missing_mmcv_ops()
    if "prob_owod_command" not in sys.modules:  # which imports MMDetection only when it needs to
        with no_collection():
            import_module(".registry", __name__)


def _start_under_our_own_name() -> None:
    """Configs and model files say ``prob_owod``. Unless one is loaded already, this folder becomes it."""
    if _NAME not in sys.modules:
        spec: Any = util.spec_from_file_location(_NAME, __file__)
        sys.modules[_NAME] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_NAME])
    import_module(".compat.aliasing", _NAME).alias_package(__name__, _NAME)


if __name__ == _NAME:
    _start()
else:
    _start_under_our_own_name()
