"""What the new classes look like, and where a reviewer may have left more of them unnamed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

from ..datasets.records import ImageRecord, LabelledObject
from ..models.appearance import Looks, inside
from .detector import Sighting

_ALIKE = 0.4
_SAME_OBJECT = 0.6  # the share of the smaller box that lies in the larger


def _labelled(image: ImageRecord, names: Sequence[str]) -> Tensor:
    boxes = [item.box for item in image.objects if item.name in names and not item.crowd]
    return torch.tensor(boxes, dtype=torch.float).reshape(-1, 4)


def learn_looks(images: Sequence[ImageRecord], sightings: Iterable[Sighting], names: Sequence[str]) -> Looks:
    photos, examples = [], {name: list[Tensor]() for name in names}
    for image, sighting in zip(images, sightings, strict=True):
        photos.append(inside(sighting.features, torch.tensor([[0.0, 0, 1, 1]])))
        for name in names:
            examples[name].append(inside(sighting.features, _labelled(image, [name]) / sighting.size))
    looks = Looks(len(names), photos[0].shape[1])
    looks.objects[:] = torch.stack([torch.cat(examples[name]).mean(0) for name in names])
    looks.photos[:] = torch.cat(photos).mean(0)
    return looks


def with_lookalikes(
    images: Sequence[ImageRecord],
    sightings: Iterable[Sighting],
    looks: Looks,
    names: Sequence[str],
    unknown_label: int,
) -> list[ImageRecord]:
    """Each unknown box that resembles a class, however weak, becomes a crowd region, which training ignores.

    Naming one group labels only some of a class's objects. As background, the rest would undo them.
    """
    unknown, of_known = [], [torch.zeros(1, len(names))]
    for image, sighting in zip(images, sightings, strict=True):
        labelled, raw, shown = _labelled(image, names), sighting.raw, sighting.shown
        unknown.append(_likenesses(raw.bboxes[raw.labels == unknown_label], labelled, sighting, looks))
        of_known.append(
            _likenesses(shown.bboxes[shown.labels != unknown_label], labelled, sighting, looks)[1]
        )
    # Where all objects are much alike, a box has to resemble the class more than the known objects do.
    least = torch.cat(of_known).quantile(0.95, dim=0).clamp(min=_ALIKE)
    marked = []
    for image, (boxes, likeness) in zip(images, unknown, strict=True):
        pairs = (likeness > least).nonzero().tolist()
        regions = (
            LabelledObject(names[label], tuple(boxes[row].tolist()), crowd=True) for row, label in pairs
        )
        marked.append(replace(image, objects=(*image.objects, *regions)))
    return marked


def _likenesses(boxes: Tensor, labelled: Tensor, sighting: Sighting, looks: Looks) -> tuple[Tensor, Tensor]:
    """The boxes off the labelled objects, and their likeness. On one, a poor box is a true negative."""
    boxes = boxes.clamp(min=0).minimum(sighting.size)
    shares = bbox_overlaps(boxes, labelled, "iof").maximum(bbox_overlaps(labelled, boxes, "iof").T)
    boxes = boxes[(shares < _SAME_OBJECT).all(1)]
    return boxes, looks.likeness(inside(sighting.features, boxes / sighting.size))
