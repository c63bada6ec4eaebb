"""Hooks that change how fast a model runs, and not what it computes."""

from typing import Any

from mmdet.models.layers import DetrTransformerDecoderLayer, DetrTransformerEncoderLayer
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...models.fast.acceleration import accelerate


@HOOKS.register_module()
class AccelerateHook(Hook):
    """Applies ``prob_owod.accelerate`` to any MMDetection model. Our own do not need it."""

    priority = "VERY_HIGH"

    def before_run(self, runner: Runner) -> None:
        accelerate(runner.model)


@HOOKS.register_module()
class CompileLayersHook(Hook):
    """Gives each transformer layer to ``torch.compile`` when training starts.

    The layers share their compiled code, and take any image size. MMEngine's own ``compile`` traces the whole
    step, whose Python breaks the graph at every new size.

    Args:
        options: The arguments of ``torch.compile``.
    """

    def __init__(self, **options: Any) -> None:
        self.options = {"dynamic": True, **options}

    def before_train(self, runner: Runner) -> None:
        self.compile_layers(runner.model)

    def compile_layers(self, model: Any) -> None:
        """In place."""
        for module in model.modules():
            if isinstance(module, DetrTransformerEncoderLayer | DetrTransformerDecoderLayer):
                module.compile(**self.options)
