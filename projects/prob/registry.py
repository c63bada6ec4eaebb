"""Importing this module fills MMDetection's registries. Configs name it in ``custom_imports``."""

from .compat import check_opencv

check_opencv()

from .datasets.batch_views import collate_one_view  # noqa: E402
from .datasets.dataset import OWODDataset  # noqa: E402
from .engine import checkpoints  # noqa: E402
from .engine.batch_hook import TotalBatchHook  # noqa: E402
from .engine.cache_hook import FeatureCacheHook  # noqa: E402
from .engine.memory_hook import ExemplarMemoryHook  # noqa: E402
from .engine.optimizer import FusedAdamW, timm_muon  # noqa: E402
from .engine.pseudo_label_hook import PseudoLabelHook  # noqa: E402
from .engine.speed_hooks import AccelerateHook, CompileLayersHook  # noqa: E402
from .engine.stage_hook import TaskStageHook  # noqa: E402
from .evaluation.metric import OWODMetric  # noqa: E402
from .models.detector import PROBDETR  # noqa: E402
from .models.frozen_vit import FrozenViT  # noqa: E402
from .models.head import PROBHead  # noqa: E402
from .models.neck import PatchPyramid  # noqa: E402
from .models.objectness import ProbObjectnessHead  # noqa: E402
from .models.proposal_decoder import ProposalDecoder  # noqa: E402
from .models.proposal_head import ProposalHead  # noqa: E402
from .models.taught import TaughtDETR  # noqa: E402
from .zoo.index import ZOO_SCHEME  # noqa: E402
from .zoo.loading import load_from_zoo  # noqa: E402

__all__ = [
    "PROBDETR",
    "AccelerateHook",
    "CompileLayersHook",
    "ExemplarMemoryHook",
    "FeatureCacheHook",
    "FrozenViT",
    "FusedAdamW",
    "OWODDataset",
    "OWODMetric",
    "PROBHead",
    "PatchPyramid",
    "ProbObjectnessHead",
    "ProposalDecoder",
    "ProposalHead",
    "PseudoLabelHook",
    "TaskStageHook",
    "TaughtDETR",
    "TotalBatchHook",
    "collate_one_view",
    "timm_muon",
]

checkpoints.register_loaders({ZOO_SCHEME: load_from_zoo})
