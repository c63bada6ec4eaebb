"""Give a frozen backbone its feature cache."""

from pathlib import Path

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..downloads import cache_folder
from ..models.feature_cache import FeatureCache
from .stage_hook import detector_of

_DRAWS, _MOST_VERSIONS = 12, 4


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Does nothing unless the backbone is frozen.

    Args:
        folder: By default a CPU uses ``~/.cache/prob-owod/features``, and a GPU needs no cache.
    """

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self._cache: FeatureCache | None = None
        self._repeats = True

    def _attach(self, runner: Runner) -> None:
        # Not before the run, when the weights that name the entries are yet to be loaded.
        model = detector_of(runner)
        if model.has_frozen_backbone() and (self.folder or model.data_preprocessor.device.type == "cpu"):
            folder = Path(self.folder).expanduser() if self.folder else cache_folder("features")
            model.feature_cache = self._cache = FeatureCache(model.backbone, folder)
            runner.logger.info(f"The frozen backbone's features are cached in {folder}.")

    def before_train(self, runner: Runner) -> None:
        self._attach(runner)
        if self._cache:
            drawn = [runner.train_dataloader.dataset[0]["inputs"] for _ in range(_DRAWS)]
            versions = {torch.as_tensor(image).numpy().tobytes() for image in drawn}
            self._repeats = len(versions) <= _MOST_VERSIONS

    def before_test(self, runner: Runner) -> None:
        self._attach(runner)

    def before_train_epoch(self, runner: Runner) -> None:
        # Freely augmented pictures never come again, and would only fill the disk.
        if self._cache:
            self._cache.writable = self._repeats

    def after_train_epoch(self, runner: Runner) -> None:
        if self._cache:
            self._cache.writable = True
