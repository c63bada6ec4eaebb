"""The same total batch on any number of GPUs."""

import math

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.optim import BaseOptimWrapper
from mmengine.runner import Runner


@HOOKS.register_module()
class TotalBatchHook(Hook):
    """Accumulates gradients until a step has about ``size`` images, over all ranks.

    If a step then has more or fewer, every rate is multiplied by the square root of that ratio, which is
    the rule for Adam (Malladi et al., 2022). A config that sets ``accumulative_counts``, or enables
    ``auto_scale_lr``, is left as it is.
    """

    priority = "VERY_HIGH"

    def __init__(self, size: int) -> None:
        self.size = size

    def before_run(self, runner: Runner) -> None:
        # Only training builds the optimizer, and a test may follow it.
        about_to_train = isinstance(runner.optim_wrapper, BaseOptimWrapper) and runner.iter == 0
        scales_itself = (runner.auto_scale_lr or {}).get("enable")
        if not about_to_train or scales_itself or "accumulative_counts" in runner.cfg.optim_wrapper:
            return
        at_once = runner.world_size * runner.cfg.train_dataloader.get("batch_size", 1)
        batches = max(round(self.size / at_once), 1)
        factor = math.sqrt(batches * at_once / self.size)
        wrapper = runner.cfg.optim_wrapper.to_dict()
        wrapper["optimizer"]["lr"] *= factor
        runner.optim_wrapper = runner.build_optim_wrapper({**wrapper, "accumulative_counts": batches})
        if runner.param_schedulers:
            runner.param_schedulers = runner.build_param_scheduler(runner.cfg.param_scheduler)
        runner.logger.info(
            f"A step takes {batches} x {at_once} images, for a total batch of {self.size}. "
            f"The rates are multiplied by {factor:.3g}."
        )
