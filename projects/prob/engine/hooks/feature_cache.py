"""Give a frozen backbone its feature cache."""

from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import torch
from mmdet.registry import HOOKS
from mmengine.dataset import Compose
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...downloads import cache_folder
from ...errors import InputError
from ...models.feature_cache import DEFAULT_LIMIT_GB, FeatureCache
from ..interface import detector_of, require_methods
from ..scoring_pass import scoring_pipeline

_DRAWS, _MOST_VERSIONS, _BATCH_DRAWS = 12, 4, 40


class CacheNeeds(NamedTuple):
    """The room that a run's features take."""

    cache: FeatureCache
    training_image: int  # bytes, in all its views
    test_image: int

    def describe(self, training_images: int, test_images: int) -> str:
        """A sentence for the user."""
        needed = training_images * self.training_image + test_images * self.test_image
        text = f"The backbone's features need about {_size(needed)} in {self.cache.folder}"
        rest = "; the rest are computed each time" * (needed > self.cache.limit)
        return f"{text}, which keeps at most {_size(self.cache.limit)}{rest}."


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Does nothing unless the backbone is frozen. A hook can hear of its needs in ``before_caching``.

    Args:
        folder: By default a CPU uses ``~/.cache/prob-owod/features``, and a GPU needs no cache.
        limit_gb: The most that the folder holds.
    """

    def __init__(self, folder: str | None = None, limit_gb: float = DEFAULT_LIMIT_GB) -> None:
        self.folder, self.limit_gb = folder, limit_gb
        self._cache: FeatureCache | None = None
        self._repeats = True

    def _attach(self, runner: Runner) -> None:
        # Not before the run, when the weights that name the entries are yet to be loaded.
        require_methods(runner, type(self).__name__, "has_frozen_backbone", "feature_cache")
        model = detector_of(runner)
        if model.has_frozen_backbone() and (self.folder or model.data_preprocessor.device.type == "cpu"):
            folder = Path(self.folder).expanduser() if self.folder else cache_folder("features")
            try:
                model.feature_cache = self._cache = FeatureCache(model.backbone, folder, self.limit_gb)
            except OSError as error:
                raise InputError(
                    f"Features cannot be kept in {folder} ({error.strerror}). "
                    "Set `feature_cache` to another folder, or to False."
                ) from error
            self._cache.make_room()

    def before_train(self, runner: Runner) -> None:
        self._attach(runner)
        if self._cache:
            drawn = [runner.train_dataloader.dataset[0] for _ in range(_DRAWS)]
            self._repeats = len(_distinct([sample["inputs"] for sample in drawn])) <= _MOST_VERSIONS
            needs = self._needs(runner, self._cache, drawn)
            runner.logger.info(needs.describe(len(runner.train_dataloader.dataset), 0))
            runner.call_hook("before_caching", needs=needs)

    @torch.no_grad()
    def _needs(self, runner: Runner, cache: FeatureCache, drawn: list[dict]) -> CacheNeeds:
        """From the first image, in each form in which it reaches the backbone."""
        model, collate = detector_of(runner), runner.train_dataloader.collate_fn
        batches = (collate([deepcopy(drawn[draw % _DRAWS])]) for draw in range(_BATCH_DRAWS * self._repeats))
        scored, tested = (
            Compose(pipeline)(runner.train_dataloader.dataset.get_data_info(0))["inputs"]
            for pipeline in (scoring_pipeline(runner), runner.cfg.test_dataloader.dataset.pipeline)
        )
        views = _distinct([scored, *(batch["inputs"][0] for batch in batches)])
        blank = torch.zeros(1, 3, 224, 224, device=model.data_preprocessor.device)
        per_value = (
            sum(maps.numel() for maps in model.backbone(blank)) * torch.bfloat16.itemsize / blank.numel()
        )
        sizes = (sum(view.numel() for view in views), tested.numel())
        return CacheNeeds(cache, *(round(per_value * size) for size in sizes))

    def before_test(self, runner: Runner) -> None:
        self._attach(runner)

    def before_train_epoch(self, runner: Runner) -> None:
        # Freely augmented pictures never come again, and would only fill the disk.
        if self._cache:
            self._cache.writable = self._repeats

    def after_train_epoch(self, runner: Runner) -> None:
        if self._cache:
            self._cache.writable = True


def _distinct(images: list[torch.Tensor]) -> list[torch.Tensor]:
    return list({torch.as_tensor(image).numpy().tobytes(): image for image in images}.values())
