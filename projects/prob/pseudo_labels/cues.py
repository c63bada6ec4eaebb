"""What tells a whole object's segment from a part's or the background's, whatever its class."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from .segmentation import Segments


class Cues(NamedTuple):
    """Of some segments. The leading dimension of each is their number."""

    boxes: Tensor  # corners as fractions of the photo
    class_free: Tensor  # (n, cues) of shape, contrast and SAM's answers
    appearance: Tensor  # (n, channels), the mean feature as a unit vector
    quality: Tensor
    typicality: Tensor  # the cosine with the whole photo's mean feature
    known_share: Tensor  # of the mask that lies on labelled objects
    known_iou: Tensor  # with the nearest labelled box
    known_label: Tensor  # of that box


def _shape(segments: Segments, points: int) -> list[Tensor]:
    masks, sides = segments.masks, (segments.boxes[:, 2:] - segments.boxes[:, :2]) * segments.masks.shape[-1]
    area = masks.sum((1, 2)).clamp(min=1)
    outline = masks.diff(dim=1).sum((1, 2)) + masks.diff(dim=2).sum((1, 2))
    on_edge = masks[:, [0, -1]].sum((1, 2)) + masks[:, :, [0, -1]].sum((1, 2))
    points_inside = points * area / masks.shape[-1] ** 2
    return [
        *((segments.votes.T + 0.1) / (points_inside + 1)).log(),
        area / sides.prod(1).clamp(min=1),
        (outline / (2 * sides.sum(1)) + 0.1).log(),
        on_edge / (outline + on_edge).clamp(min=1),
        (sides[:, 0] / sides[:, 1]).log().abs(),
    ]


def _kinship(segments: Segments, appearance: Tensor) -> Tensor:
    """How much a good, larger segment that holds this one also looks like it, as a whole does its part."""
    cover = functional.avg_pool2d(segments.masks[:, None].float(), 2).flatten(1)
    shared, area = cover @ cover.T, cover.sum(1)
    is_held = (shared > 0.8 * shared.diagonal()[:, None]) & (area > 1.5 * area[:, None])
    kinship = is_held * (appearance @ appearance.T) * (segments.quality * segments.stability).sqrt()
    return functional.pad(kinship, (0, 1)).amax(1)


def cues_of(segments: Segments, features: Tensor, known: Tensor, labels: Tensor, points: int) -> Cues:
    """For one photo.

    Args:
        features: The backbone's last map, (channels, rows, columns).
        known: The labelled boxes, as fractions, (known, 4), and ``labels`` their classes.
        points: How many points SAM was asked about.
    """
    masks, cells = segments.masks.float(), functional.normalize(features.float().flatten(1).T, dim=1)
    cover = functional.adaptive_avg_pool2d(masks[:, None], (features.shape[1], features.shape[2]))
    ring = (functional.max_pool2d(cover, 5, 1, 2) * (1 - cover) ** 4).flatten(1)
    cover = cover.flatten(1)
    inside, around = (functional.normalize(weights, p=1, dim=1) @ cells for weights in (cover**2, ring))
    appearance = functional.normalize(inside, dim=1)
    alike, typicality = appearance @ cells.T, appearance @ functional.normalize(cells.mean(0), dim=0)
    contrast = [
        inside.norm(dim=1),
        functional.cosine_similarity(inside, around),
        (alike * (ring > 0.3)).topk(4).values.mean(1),
        (alike > 0.6).sum(1).log1p() - cover.sum(1).log1p(),  # whether much else looks the same
        typicality,
        _kinship(segments, appearance),
    ]
    class_free = torch.stack([segments.quality, segments.stability, *_shape(segments, points), *contrast], 1)
    share = (masks * segments.known_masks.any(0)).sum((1, 2)) / masks.sum((1, 2)).clamp(min=1)
    iou, nearest = functional.pad(box_iou(segments.boxes, known), (0, 1)).max(1)
    label = functional.pad(labels, (0, 1))[nearest]
    return Cues(
        segments.boxes, class_free, appearance.half(), segments.quality, typicality, share, iou, label
    )
