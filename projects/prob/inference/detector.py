"""From images as a user has them to the boxes that a person wants to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose, pseudo_collate
from PIL import Image
from torch import nn

from ..datasets.images.pixels import as_pixels, read_pixels
from ..devices import choose_device
from ..errors import InputError
from ..models.detector import OpenWorldDetector
from ..zoo.index import DEFAULT_MODEL
from ..zoo.loading import load_model
from .results import ImageResult
from .selection import confident_rows, has_contrast

AnyImage = str | PathLike | Image.Image | np.ndarray


class Detector:
    """Finds known and unknown objects.

    Args:
        model: A model's name, folder or checkpoint file, or a loaded one, which may be in training mode.
        device: ``cpu``, ``cuda``, ``cuda:N`` or ``mps``. By default CUDA if there is one, and else the CPU.
        batch_size: By default 8 on a GPU. A CPU gains nothing from more than 1.
    """

    def __init__(
        self,
        model: str | Path | OpenWorldDetector = DEFAULT_MODEL,
        device: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        device = choose_device(device)
        self.model = model.to(device) if isinstance(model, OpenWorldDetector) else load_model(model, device)
        self.classes: tuple[str, ...] = self.model.classes.names
        self.batch_size = batch_size or (1 if device == "cpu" else 8)
        steps = self.model.cfg.test_dataloader.dataset.pipeline
        self._pipeline = Compose([s for s in steps if not s["type"].rpartition(".")[2].startswith("Load")])

    def __call__(self, images: AnyImage | Iterable[AnyImage], raw: bool = False) -> Any:
        """A ``DetDataSample`` for one image, or a list of them for several.

        An image is a path, a PIL image, or a uint8 array: grey, or (height, width, 3) in RGB order.
        ``pred_instances`` has ``bboxes`` in the upright image's pixels, ``scores``, ``labels``,
        ``label_names`` and ``objectness``. With ``raw`` they are the benchmark's top 100.
        """
        if isinstance(images, AnyImage):
            return self([images], raw)[0]
        results = []
        for result in self.results(map(_pixels_of, images)):
            found = result.raw_instances if raw else result.pred_instances
            found.label_names = [self.classes[label] for label in found.labels]
            results.append(
                DetDataSample(pred_instances=found, metainfo={"ori_shape": result.pixels.shape[:2]})
            )
        return results

    def results(self, images: Iterable[np.ndarray]) -> Iterator[ImageResult]:
        """For upright uint8 BGR arrays, in order. Padding would change the boxes, so a batch has one size."""
        prepared = ((pixels, self._prepare(pixels)) for pixels in images)
        for _, alike in groupby(prepared, key=lambda item: item[1]["inputs"].shape):
            while batch := list(islice(alike, self.batch_size)):
                with _in_eval_mode(self.model):
                    results = self._predict(*zip(*batch, strict=True))
                yield from results

    def _prepare(self, pixels: np.ndarray) -> dict:
        shape = pixels.shape[:2]
        return self._pipeline(
            {"img": pixels, "img_shape": shape, "ori_shape": shape, "img_id": 0, "img_path": None}
        )

    @torch.no_grad()
    def _predict(self, images: tuple[np.ndarray, ...], packed: tuple[dict, ...]) -> list[ImageResult]:
        batch = self.model.data_preprocessor(pseudo_collate(packed))
        features = self.model.backbone_features(batch["inputs"])
        by_image = self.model.predict_from_features(features, batch["data_samples"])
        results = []
        for pixels, found, feature_map in zip(images, by_image, features[-1], strict=True):
            result = ImageResult(raw_instances=found.cpu(), pixels=pixels, features=feature_map)
            clipped = result.raw_instances.clone()
            clipped.bboxes = clipped.bboxes.clamp(min=0).minimum(result.size)
            confident = clipped[confident_rows(clipped, self.model.classes, self.model.thresholds)]
            result.pred_instances = confident[
                torch.from_numpy(has_contrast(pixels, confident.bboxes.numpy()))
            ]
            results.append(result)
        return results


@contextmanager
def _in_eval_mode(model: nn.Module) -> Iterator[None]:
    """In training mode, a forward pass would move the Gaussian and the batch norms."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _pixels_of(image: AnyImage) -> np.ndarray:
    if isinstance(image, str | PathLike):
        return read_pixels(Path(image))
    if isinstance(image, Image.Image):
        return as_pixels(image)
    fits = isinstance(image, np.ndarray) and image.ndim > 1 and image.shape[2:] in ((), (1,), (3,), (4,))
    if not (fits and image.size and image.dtype == np.uint8):
        given = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InputError(
            f"An image is a path, a PIL image or a uint8 array of (height, width, 3), not {given}."
        )
    return as_pixels(Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image))
