"""The new classes' prototypes, and the boxes in which a reviewer may have left more of them unnamed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

from ...datasets.formats.records import ImageRecord, LabelledObject
from ...inference.results import ImageResult
from ...models.taught.prototypes import ClassPrototypes, inside


def _labelled(image: ImageRecord, names: Sequence[str]) -> Tensor:
    boxes = [item.box for item in image.objects if item.name in names and not item.crowd]
    return torch.tensor(boxes, dtype=torch.float).reshape(-1, 4)


def learn_prototypes(
    images: Sequence[ImageRecord], results: Iterable[ImageResult], names: Sequence[str]
) -> ClassPrototypes:
    """From the labelled boxes of the classes ``names``, and each image's features."""
    photos, examples = [], {name: list[Tensor]() for name in names}
    for image, result in zip(images, results, strict=True):
        photos.append(inside(result.features, torch.tensor([[0.0, 0, 1, 1]])))
        for name in names:
            examples[name].append(inside(result.features, _labelled(image, [name]) / result.size))
    prototypes = ClassPrototypes(len(names), photos[0].shape[1])
    prototypes.objects[:] = torch.stack([torch.cat(examples[name]).mean(0) for name in names])
    prototypes.photos[:] = torch.cat(photos).mean(0)
    return prototypes


def with_lookalikes(
    images: Sequence[ImageRecord],
    results: Iterable[ImageResult],
    prototypes: ClassPrototypes,
    names: Sequence[str],
    unknown_label: int,
    least_similarity: float = 0.4,
    known_quantile: float = 0.95,
) -> list[ImageRecord]:
    """Each unknown box that resembles a class, however weak, becomes a crowd region, which training ignores.

    Naming one group labels only some of a class's objects. As background, the rest would undo them.
    """
    unknown, of_known = [], [torch.zeros(1, len(names))]
    for image, result in zip(images, results, strict=True):
        labelled, raw, shown = _labelled(image, names), result.raw_instances, result.pred_instances
        unknown.append(_similarities(raw.bboxes[raw.labels == unknown_label], labelled, result, prototypes))
        of_known.append(
            _similarities(shown.bboxes[shown.labels != unknown_label], labelled, result, prototypes)[1]
        )
    # Where all objects are much alike, a box has to resemble the class more than the known objects do.
    least = torch.cat(of_known).quantile(known_quantile, dim=0).clamp(min=least_similarity)
    marked = []
    for image, (boxes, similarity) in zip(images, unknown, strict=True):
        pairs = (similarity > least).nonzero().tolist()
        regions = (
            LabelledObject(names[label], tuple(boxes[row].tolist()), crowd=True) for row, label in pairs
        )
        marked.append(replace(image, objects=(*image.objects, *regions)))
    return marked


def _similarities(
    boxes: Tensor,
    labelled: Tensor,
    result: ImageResult,
    prototypes: ClassPrototypes,
    inside_share: float = 0.6,
) -> tuple[Tensor, Tensor]:
    """The boxes off the labelled objects, and their similarity. On one, a poor box is a true negative."""
    boxes = boxes.clamp(min=0).minimum(result.size)
    shares = bbox_overlaps(boxes, labelled, "iof").maximum(bbox_overlaps(labelled, boxes, "iof").T)
    boxes = boxes[(shares < inside_share).all(1)]
    return boxes, prototypes.similarity(inside(result.features, boxes / result.size))
