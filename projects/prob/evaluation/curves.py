"""Precision and recall at every score, and the score at which a class is best cut off."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..classes import TaskClasses
from ..datasets.records import ImageRecord
from .matching import Detections, Objects, best_overlap, judge
from .scoring import average_precision, best_first, objects_of

_PRIOR_OBJECTS = 20  # the usual threshold counts as much as so many held-out objects


class Curve(NamedTuple):
    """One class's judged detections, best first."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    objects: int

    @property
    def ap(self) -> float | None:
        return 100 * average_precision(self.recall, self.precision, "all-point") if self.objects else None

    def threshold(self, usual: float) -> float:
        """The middle of the scores within 2% of the best F1. Few objects move it little from ``usual``."""
        if not self.recall.any():
            return usual
        f1 = self.precision * self.recall / (self.precision + self.recall).clip(min=1e-9)
        good = np.flatnonzero(f1 >= 0.98 * f1.max())
        best = (self.scores[good[0]] + np.append(self.scores, 0)[good[-1] + 1]) / 2
        return round(float(np.average([best, usual], weights=[self.objects, _PRIOR_OBJECTS])), 3)

    def at(self, threshold: float) -> tuple[int, int]:
        """How many detections reach it, and how many of those are hits."""
        count = int(np.count_nonzero(self.scores >= threshold))
        return count, round(self.precision[count - 1] * count) if count else 0


class Judgement(NamedTuple):
    """Detections, best first, against the ground truth under the ``clean`` protocol."""

    detections: Detections
    hit: np.ndarray
    false: np.ndarray
    objects: Objects  # those that count

    @classmethod
    def of(cls, images: Sequence[ImageRecord], detections: Detections, classes: TaskClasses) -> "Judgement":
        everything = objects_of(images, classes)
        objects = everything.take(~everything.crowd)
        detections = detections.take(best_first(detections, [image.id for image in images]))
        hit, false = judge(detections, objects, everything.take(everything.crowd))
        return cls(detections, hit, false, objects.take(~objects.difficult))

    def curve(self, label: int) -> Curve:
        rows = (self.detections.labels == label) & (self.hit | self.false)
        hits, objects = np.cumsum(self.hit[rows]), np.count_nonzero(self.objects.labels == label)
        return Curve(
            self.detections.scores[rows],
            hits / np.arange(1, len(hits) + 1),
            hits / max(objects, 1),
            int(objects),
        )

    def object_scores(self) -> np.ndarray:
        """For each object, the score of the detection that hit it, or 0."""
        hits, scores = self.detections.take(self.hit), np.zeros(len(self.objects.labels))
        scores[best_overlap(hits, self.objects)] = hits.scores
        return scores
