"""From images as a user has them to the boxes that a person wants to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose, pseudo_collate
from mmengine.structures import InstanceData
from PIL import Image
from torch import Tensor, nn

from ..datasets.pixels import as_pixels, read_pixels
from ..devices import choose_device
from ..errors import InputError
from ..evaluation.matching import Detections
from ..models.detector import PROBDETR
from ..zoo.index import DEFAULT_MODEL
from ..zoo.loading import load_model
from .selection import has_contrast, worth_showing

AnyImage = str | PathLike | Image.Image | np.ndarray


class Sighting(NamedTuple):
    """Everything that one look at an image gives."""

    pixels: np.ndarray  # upright BGR
    size: Tensor  # width, height, width, height
    features: Tensor  # the backbone's last map
    raw: InstanceData  # the benchmark's top 100
    shown: InstanceData  # confident, clipped, and one for each object


class Detector:
    """Finds known and unknown objects.

    Args:
        model: A model's name, folder or checkpoint file, or a loaded one, which may be in training mode.
        device: ``cpu``, ``cuda``, ``cuda:N`` or ``mps``. By default CUDA if there is one, and else the CPU.
        batch_size: By default 8 on a GPU. A CPU gains nothing from more than 1.
    """

    def __init__(
        self,
        model: str | Path | PROBDETR = DEFAULT_MODEL,
        device: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        device = choose_device(device)
        self.model = model.to(device) if isinstance(model, PROBDETR) else load_model(model, device)
        self.classes: tuple[str, ...] = self.model.dataset_meta["classes"]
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
        for sighting in self.look(map(_pixels_of, images)):
            found = sighting.raw if raw else sighting.shown
            found.label_names = [self.classes[label] for label in found.labels]
            results.append(
                DetDataSample(pred_instances=found, metainfo={"ori_shape": sighting.pixels.shape[:2]})
            )
        return results

    def look(self, images: Iterable[np.ndarray]) -> Iterator[Sighting]:
        """In order, one batch at a time. Padding would change the boxes, so a batch has one size."""
        prepared = ((pixels, self._prepare(pixels)) for pixels in images)
        for _, alike in groupby(prepared, key=lambda item: item[1]["inputs"].shape):
            while batch := list(islice(alike, self.batch_size)):
                with _in_eval_mode(self.model):
                    sightings = self._look_at(*zip(*batch, strict=True))
                yield from sightings

    def _prepare(self, pixels: np.ndarray) -> dict:
        shape = pixels.shape[:2]
        return self._pipeline(
            {"img": pixels, "img_shape": shape, "ori_shape": shape, "img_id": 0, "img_path": None}
        )

    @torch.no_grad()
    def _look_at(self, images: tuple[np.ndarray, ...], packed: tuple[dict, ...]) -> list[Sighting]:
        batch = self.model.data_preprocessor(pseudo_collate(packed))
        features = self.model.backbone_features(batch["inputs"])
        results = self.model.predict_from_features(features, batch["data_samples"])
        sightings = []
        for pixels, found, feature_map in zip(images, results, features[-1], strict=True):
            found, size = found.cpu(), torch.tensor(pixels.shape[1::-1] * 2)
            inside = found.bboxes.clamp(min=0).minimum(size)
            candidates = Detections.join([(found.labels.numpy(), inside.numpy(), found.scores.numpy())])
            rows = worth_showing(candidates, len(self.classes) - 1, self.model.test_cfg)
            kept = torch.from_numpy(rows[has_contrast(pixels, candidates.boxes[rows])])
            shown = found[kept]
            shown.bboxes = inside[kept]
            sightings.append(Sighting(pixels, size, feature_map, found, shown))
        return sightings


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
