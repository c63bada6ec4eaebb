"""A pass over the training images, without augmentation."""

from collections.abc import Iterator
from typing import Any

from mmdet.registry import DATASETS
from mmengine.runner import Runner

from ..datasets.dataset import OWODDataset, unwrapped


def scoring_pipeline(runner: Runner) -> list[dict]:
    """The config's ``scoring_pipeline``, or else its test pipeline."""
    return runner.cfg.get("scoring_pipeline") or runner.cfg.test_dataloader.dataset.pipeline


def scoring_dataset(runner: Runner, **changes: Any) -> OWODDataset:
    """The training images, through the config's ``scoring_pipeline`` or else the test pipeline."""
    config = unwrapped(runner.cfg.train_dataloader.dataset)
    return DATASETS.build({**config, "pipeline": scoring_pipeline(runner), **changes})


def each_image(runner: Runner, dataset: OWODDataset) -> Iterator[dict]:
    """This rank's share. One at a time, so that neither padding nor ranks matter.

    A hook can follow the pass with an ``after_scoring_iter`` method.
    """
    sampler = {"type": "DefaultSampler", "shuffle": False, "round_up": False}
    workers = runner.cfg.test_dataloader.get("num_workers", 0)
    loader = Runner.build_dataloader({"dataset": dataset, "sampler": sampler, "num_workers": workers})
    for done, batch in enumerate(loader, start=1):
        yield batch
        runner.call_hook("after_scoring_iter", done=done, total=len(loader))
