"""A validation loop for a stage that has no validation split."""

from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import BaseLoop, Runner

from ..errors import NoEffectError


@LOOPS.register_module()
class NoValLoop(BaseLoop):
    """Reads and computes nothing.

    ``get_flops`` and ``eval_metric`` read a config's ``val_dataloader`` and ``val_evaluator``, and MMEngine
    refuses those without a ``val_cfg``.
    """

    def __init__(self, runner: Runner, dataloader: Any, evaluator: Any) -> None:
        self._runner = runner
        if any(getattr(hook, "save_best", None) for hook in runner.hooks):
            raise NoEffectError(
                "`save_best` would have no effect without a validation loop. Set the recipe's `validation`."
            )

    def run(self) -> dict:
        """No metrics."""
        return {}
