"""Progress and time left across all stages of a run."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ...engine.hooks.feature_cache import CacheNeeds
from .data import Workload

_LINE_INTERVAL = 10  # seconds


class RunProgress(Hook):
    """A bar on a terminal, and otherwise a line now and then. Time left goes by the images still to train on.

    Args:
        workload: That of the whole run.
        stages: Those still to train.
        brief: Whether to leave out the stage's name.
    """

    def __init__(self, workload: Workload, stages: Sequence[str], brief: bool = False) -> None:
        self.workload, self.brief = workload, brief
        self.remaining = {stage: workload.planned[stage] for stage in stages}
        self._has_told_needs = False
        self.stage = ""
        self.bar = Progress(
            BarColumn(20),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=Console(file=sys.stdout, quiet=not is_main_process()),
            transient=True,
        )
        self.bar.disable = not self.bar.console.is_terminal
        self._row = self.bar.add_task("starting", total=None)
        self._images, self._seconds = 0, 0.0
        self._last_step = self._last_line = time.monotonic()

    @property
    def _name(self) -> str:
        return "training" if self.brief else self.stage

    def say(self, line: str) -> None:
        """Print it above the bar."""
        self.bar.console.out(line, highlight=False)

    def before_caching(self, runner: Runner, needs: CacheNeeds) -> None:
        if not self._has_told_needs:
            self.say(needs.describe(self.workload.training_images, self.workload.test_images))
        self._has_told_needs = True

    def before_train(self, runner: Runner) -> None:
        images = len(runner.train_dataloader.dataset)
        self.remaining[self.stage] = images * (runner.max_epochs - runner.epoch)
        resumed = f", resuming after epoch {runner.epoch}" if runner.epoch else ""
        self.say(f"{self._name}: {runner.max_epochs} epochs of {images} images{resumed}")
        self._last_step = time.monotonic()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        now, images = time.monotonic(), len(data_batch["inputs"]) * runner.world_size
        self.remaining[self.stage] = max(self.remaining[self.stage] - images, 0)
        self._images += images
        self._seconds += now - self._last_step
        self._last_step = now
        to_do = sum(self.remaining.values())
        left = timedelta(seconds=round(to_do * self._seconds / self._images))
        loss = runner.message_hub.get_scalar("train/loss").mean(20)
        status = (
            f"{self._name}: epoch {runner.epoch + 1}/{runner.max_epochs}, loss {loss:.2f}, {left} left in all"
        )
        self.bar.update(self._row, completed=self._images, total=self._images + to_do)
        self._show(status)

    def after_scoring_iter(self, runner: Runner, done: int, total: int) -> None:
        self._show(f"{self._name}: scoring training image {done} of {total}")

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._show(f"{self._name}: validating, batch {batch_idx + 1} of {len(runner.val_dataloader)}")

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._show(f"{self._name}: testing, batch {batch_idx + 1} of {len(runner.test_dataloader)}")

    def _show(self, status: str) -> None:
        self.bar.update(self._row, description=status)
        if self.bar.disable and time.monotonic() - self._last_line >= _LINE_INTERVAL:
            self._last_line = time.monotonic()
            self.say(status)

    def after_train_epoch(self, runner: Runner) -> None:
        if runner.epoch + 1 == runner.max_epochs:
            self.bar.update(self._row, description=f"{self._name}: saving and scoring")
