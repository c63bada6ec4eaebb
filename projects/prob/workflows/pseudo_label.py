"""Label a dataset's unknown objects with SAM, for the source ``file``."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from ..datasets.formats.records import Annotations, ImageRecord
from ..datasets.images.pixels import as_image, read_pixels
from ..downloads import cache_folder
from ..errors import InputError
from ..files import name_digest, write_atomically
from ..inference.datasets import tracked
from ..pseudo_labels.cues import Cues, cues_of
from ..pseudo_labels.label_file import photo_key, write_labels
from ..pseudo_labels.ranking import evidence, ranked_labels
from ..pseudo_labels.segmentation import Segmenter, half_precision, normalised
from ..zoo.index import DEFAULT_MODEL
from ..zoo.loading import load_model
from .finetune.train import chosen_classes

_FEATURE_SIDE = 448


class Describer:
    """From a photo to the cues of its segments."""

    def __init__(self, segmenter: Segmenter, backbone: torch.nn.Module) -> None:
        self.segmenter, self.backbone = segmenter, backbone

    @torch.no_grad()
    def __call__(self, photo: Image.Image, known: Tensor, labels: Tensor) -> Cues:
        """On the CPU. ``known`` are the labelled boxes as fractions, (known, 4), with their ``labels``."""
        device, points = self.segmenter.grid.device, self.segmenter.grid.shape[1]
        known, labels = known.to(device), labels.to(device)
        with half_precision(device):
            features = self.backbone(normalised(photo, _FEATURE_SIDE, device))[-1][0]
        cues = cues_of(self.segmenter(photo, known), features, known, labels, points)
        return Cues(*(column.cpu().contiguous() for column in cues))


def _cues(image: ImageRecord, key: str, classes: Sequence[str], describe: Describer, work: Path) -> Cues:
    """An entry is named by all that it depends on, so a run can resume after any change to the data."""
    objects = [item for item in image.objects if item.name in classes and not item.crowd]
    path = work / f"{name_digest(f'{key} {objects} {classes}')}.safetensors"
    if not path.exists():
        known = torch.tensor([item.box for item in objects]).reshape(-1, 4)
        labels = torch.tensor([classes.index(item.name) for item in objects], dtype=torch.long)
        pixels = read_pixels(image.path)
        image.check_size(pixels.shape[1], pixels.shape[0])
        cues = describe(as_image(pixels), known / torch.tensor([image.width, image.height] * 2), labels)
        write_atomically(path, safetensors.torch.save(cues._asdict()))
    return Cues(**safetensors.torch.load(path.read_bytes()))


def pseudo_label(annotations: Annotations, out: Path, asked: Sequence[str], points: int, device: str) -> int:
    """Write the file, and return its number of labels. Only the labels of the ``asked`` classes are read."""
    if out.exists():
        raise InputError(f"{out} exists. Name another file, or delete it.")
    classes = chosen_classes(annotations, asked)
    for note in annotations.check(classes):
        print(f"note: {note}", flush=True)
    describe = Describer(Segmenter(device, points), load_model(DEFAULT_MODEL, device).backbone)
    work = cache_folder("segments") / name_digest(f"{annotations.source.absolute()} {classes} {points}")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)  # features tell what the photos show
    images = [(image, photo_key(image.path)) for image in annotations.images]
    photos = [_cues(image, key, classes, describe, work) for image, key in tracked(images, "Segmenting")]
    labels = ranked_labels(photos, evidence(photos))
    write_labels(out, {key: item for (_, key), item in zip(images, labels, strict=True)})
    shutil.rmtree(work)
    return sum(len(boxes) for boxes, _ in labels)
