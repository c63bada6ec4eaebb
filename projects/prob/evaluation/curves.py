"""Precision and recall at every score: AP, and the score at which a class is best cut off."""

from typing import NamedTuple

import numpy as np


class OperatingPoint(NamedTuple):
    """What the detections that reach a threshold achieve. Precision and recall are from 0 to 1."""

    judged: int = 0
    hits: int = 0
    precision: float = 0
    recall: float = 0


class Curve(NamedTuple):
    """One class's detections, best first. Each array has an entry for each, and counts down to that one."""

    scores: np.ndarray
    hits: np.ndarray
    judged: np.ndarray  # hits and false positives
    precision: np.ndarray
    recall: np.ndarray
    objects: int

    @classmethod
    def of(cls, scores: np.ndarray, hit: np.ndarray, false: np.ndarray, objects: int) -> "Curve":
        """From whether each detection is a hit or a false positive, and the number of objects to find."""
        hits, judged = np.cumsum(hit), np.cumsum(hit | false)
        return cls(scores, hits, judged, hits / judged.clip(min=1), hits / max(objects, 1), objects)

    def average_precision(self, rule: str = "all-point") -> float:
        """VOC's AP (Everingham et al., 2010) in percent, ``all-point`` or ``11-point``."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        if rule == "all-point":
            return 100 * float(np.sum(np.diff(self.recall, prepend=0) * envelope))
        # As in VOC's tools, arange's 0.3, 0.6 and 0.7 lie a hair above those recalls.
        return 100 * float(
            np.append(envelope, 0)[np.searchsorted(self.recall, np.arange(0, 1.1, 0.1))].mean()
        )

    def best_threshold(self, default: float, f1_share: float = 0.98, default_objects: int = 20) -> float:
        """The middle of the scores whose F1 is at least ``f1_share`` of the best.

        It is averaged with ``default``, which counts as much as ``default_objects`` held-out objects.
        """
        if not self.recall.any():
            return default
        f1 = self.precision * self.recall / (self.precision + self.recall).clip(min=1e-9)
        good = np.flatnonzero(f1 >= f1_share * f1.max())
        best = (self.scores[good[0]] + np.append(self.scores, 0)[good[-1] + 1]) / 2
        return round(float(np.average([best, default], weights=[self.objects, default_objects])), 3)

    def at(self, threshold: float) -> OperatingPoint:
        """The point of the last detection that reaches ``threshold``."""
        count = np.count_nonzero(self.scores >= threshold)
        columns = (self.judged, self.hits, self.precision, self.recall)
        return (
            OperatingPoint(*(column[count - 1].item() for column in columns)) if count else OperatingPoint()
        )
