"""One step of training, as the losses and a query labeller see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from mmdet.structures import DetDataSample
from mmengine.logging import MessageHub
from torch import Tensor

from ..classes import TaskClasses
from .losses.targets import Matches, Targets
from .outputs import ForwardPass


@dataclass
class TrainingStep:
    """A batch, the model's outputs for it, and its matching.

    Args:
        inputs: The normalised images, (batch, 3, height, width).
        samples: Their ground truth and sizes, in MMDetection's form.
        classes: The model's classes.
        current: What the model computed, with gradients.
        targets: The ground truth, padded and in fractions of the image.
        matches: Which query is trained on which object, in each decoder layer.
        unknown_queries: From the query labeller, if there is one: (layers, batch, queries), from 0 to 1.
            It is the target in the unknown column of each query that has no object.
    """

    inputs: Tensor
    samples: list[DetDataSample]
    classes: TaskClasses
    current: ForwardPass
    targets: Targets
    matches: Matches
    run_previous: Callable[[], ForwardPass] | None = None
    unknown_queries: Tensor | None = None

    @cached_property
    def previous(self) -> ForwardPass | None:
        """What the previous task's model computes for the batch, in eval mode. ``None`` in task 1.

        Its known classes have the same labels as in ``current``.
        """
        return self.run_previous() if self.run_previous else None

    @property
    def epoch(self) -> int:
        """Within the stage, from 0."""
        return MessageHub.get_current_instance().get_info("epoch", 0)
