"""Run a model over a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from mmengine.structures import InstanceData
from rich.console import Console
from rich.progress import track

from ..datasets.pixels import read_pixels
from ..datasets.records import ImageRecord
from ..evaluation.matching import Detections
from .detector import Detector, Sighting

Item = TypeVar("Item")


def tracked(items: Iterable[Item], task: str, total: int | None = None) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, task, total, console=console, transient=True, disable=not console.is_terminal)


def as_detections(by_image: Iterable[InstanceData]) -> Detections:
    return Detections.join(
        [(item.labels.numpy(), item.bboxes.numpy(), item.scores.numpy()) for item in by_image]
    )


def look_at_records(detector: Detector, images: Sequence[ImageRecord]) -> Iterator[Sighting]:
    def load(image: ImageRecord) -> np.ndarray:
        pixels = read_pixels(image.path)
        image.check_size(pixels.shape[1], pixels.shape[0])
        return pixels

    return detector.look(map(load, tracked(images, "Detecting")))


def predict_records(detector: Detector, images: Sequence[ImageRecord]) -> Detections:
    """The top 100 of every image."""
    return as_detections(sighting.raw for sighting in look_at_records(detector, images))
