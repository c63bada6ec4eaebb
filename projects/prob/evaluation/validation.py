"""A model's detections on held-out images, from which its thresholds and its report are made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..classes import TaskClasses
from ..datasets.formats.records import ImageRecord
from .curves import Curve
from .matching import Detections, Objects, best_overlap, judge
from .scoring import best_first, objects_of


class ValidationResult(NamedTuple):
    """Detections, best first, against the ground truth under the ``clean`` protocol."""

    detections: Detections
    hit: np.ndarray  # for each detection
    false: np.ndarray  # a detection that is neither is ignored
    objects: Objects  # those that count

    @classmethod
    def of(
        cls, images: Sequence[ImageRecord], detections: Detections, classes: TaskClasses
    ) -> "ValidationResult":
        """``detections.images`` indexes ``images``."""
        everything = objects_of(images, classes)
        objects = everything.take(~everything.crowd)
        detections = detections.take(best_first(detections, [image.id for image in images]))
        hit, false = judge(detections, objects, everything.take(everything.crowd))
        return cls(detections, hit, false, objects.take(~objects.difficult))

    def curve(self, label: int) -> Curve:
        """That of one class, without the detections that are ignored."""
        rows = (self.detections.labels == label) & (self.hit | self.false)
        objects = int(np.count_nonzero(self.objects.labels == label))
        return Curve.of(self.detections.scores[rows], self.hit[rows], self.false[rows], objects)

    def object_scores(self) -> np.ndarray:
        """For each object, the score of the detection that hit it, or 0."""
        hits, scores = self.detections.take(self.hit), np.zeros(len(self.objects.labels))
        scores[best_overlap(hits, self.objects)] = hits.scores
        return scores
