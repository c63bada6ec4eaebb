"""Run a model over a dataset."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.progress import track

from ..datasets.formats.records import ImageRecord
from ..datasets.images.pixels import read_pixels
from ..evaluation.matching import Detections
from .detector import Detector
from .results import ImageResult


def tracked[Item](items: Iterable[Item], task: str, total: int | None = None) -> Iterable[Item]:
    """With a progress bar on a terminal."""
    console = Console(stderr=True)
    return track(items, task, total, console=console, transient=True, disable=not console.is_terminal)


def predict_images(detector: Detector, images: Sequence[ImageRecord]) -> Iterator[ImageResult]:
    """In order. Raises at a file whose size is not its annotation's."""

    def load(image: ImageRecord) -> np.ndarray:
        pixels = read_pixels(image.path)
        image.check_size(pixels.shape[1], pixels.shape[0])
        return pixels

    return detector.results(map(load, tracked(images, "Detecting")))


def predict_records(detector: Detector, images: Sequence[ImageRecord]) -> Detections:
    """The top 100 of every image."""
    return Detections.of(result.raw_instances for result in predict_images(detector, images))
