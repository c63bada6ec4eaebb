"""The scores from which a model's boxes are worth showing."""

import numpy as np

DEFAULT_THRESHOLDS = {"known_threshold": 0.2, "unknown_threshold": 0.35}


def thresholds_of(test_cfg: dict | None, known_classes: int) -> np.ndarray:
    """For each label. ``known_threshold`` is one score, or a list with one for each class."""
    settings = {**DEFAULT_THRESHOLDS, **(test_cfg or {})}
    return np.append(
        np.broadcast_to(settings["known_threshold"], known_classes), settings["unknown_threshold"]
    )
