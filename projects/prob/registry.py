"""Importing this module fills MMDetection's registries. Configs name it in ``custom_imports``."""

from importlib import import_module

from .compat.mmcv_ops import check_opencv, restore_find_loader

_MODULES_THAT_REGISTER = (
    ".datasets.dataset",
    ".datasets.images.batch_views",
    ".engine.hooks.exemplar_memory",
    ".engine.hooks.feature_cache",
    ".engine.hooks.previous_model",
    ".engine.hooks.pseudo_labels",
    ".engine.hooks.speed",
    ".engine.hooks.task_stage",
    ".engine.hooks.total_batch",
    ".engine.loops",
    ".engine.optimizer",
    ".evaluation.metric",
    ".models.deformable.detector",
    ".models.deformable.dino",
    ".models.deformable.head",
    ".models.proposal.frozen_vit",
    ".models.proposal.neck",
    ".models.proposal.weighed_head",
    ".models.taught.detector",
    ".zoo.loading",
)

check_opencv()
restore_find_loader()
for _module in _MODULES_THAT_REGISTER:
    import_module(_module, __package__)
