"""The keys of ``model.test_cfg``, with their defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ..classes import TaskClasses


@dataclass(frozen=True)
class InferenceSettings:
    """What every head reads.

    Args:
        max_per_img: The number of (query, class) pairs that a prediction holds.
        with_unknown: False to predict known classes only.
        known_threshold: The score from which ``Detector`` shows a known box, or one for each class.
        unknown_threshold: The same for an unknown box.
    """

    max_per_img: int = 100
    with_unknown: bool = True
    known_threshold: float | Sequence[float] = 0.2
    unknown_threshold: float = 0.35

    @classmethod
    def names(cls) -> list[str]:
        """The keys that a config may set."""
        return [item.name for item in fields(cls)]

    @classmethod
    def of(cls, test_cfg: Mapping[str, Any] | None) -> Self:
        """From ``model.test_cfg``. Other keys are left to a user's own head."""
        return cls(**{key: value for key, value in (test_cfg or {}).items() if key in cls.names()})

    def thresholds(self, classes: TaskClasses) -> np.ndarray:
        """The threshold of each label, (K + 1,)."""
        known = np.broadcast_to(self.known_threshold, len(classes.known))
        return np.array(classes.by_label(known, self.unknown_threshold), float)
