"""Show the previous task's model to a detector's extra losses."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..checkpoints import build_stored
from ..interface import detector_of, require_methods


@HOOKS.register_module()
class PreviousModelHook(Hook):
    """Loads the model behind ``TrainingStep.previous``.

    Args:
        previous: Its file. A resumed stage's own weights are later ones.
    """

    def __init__(self, previous: str) -> None:
        self.previous = previous

    def before_train(self, runner: Runner) -> None:
        require_methods(runner, type(self).__name__, "set_previous_model")
        detector = detector_of(runner)
        detector.set_previous_model(build_stored(self.previous).to(detector.data_preprocessor.device))
