"""Importing this module fills MMDetection's registries. Configs name it in ``custom_imports``."""

from .compat import check_opencv

check_opencv()

from .datasets.dataset import OWODDataset  # noqa: E402
from .engine import checkpoints  # noqa: E402
from .engine.memory_hook import ExemplarMemoryHook  # noqa: E402
from .engine.stage_hook import TaskStageHook  # noqa: E402
from .evaluation.metric import OWODMetric  # noqa: E402
from .models.detector import PROBDETR  # noqa: E402
from .models.head import PROBHead  # noqa: E402
from .models.objectness import ProbObjectnessHead  # noqa: E402

__all__ = [
    "PROBDETR",
    "ExemplarMemoryHook",
    "OWODDataset",
    "OWODMetric",
    "PROBHead",
    "ProbObjectnessHead",
    "TaskStageHook",
]

checkpoints.register_loaders()
