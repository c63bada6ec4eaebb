"""Ways to match queries with objects. Logits and boxes have the shapes of ``QueryOutputs``."""

from itertools import product
from typing import Any

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmengine.structures import InstanceData
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from .targets import Matches, Targets, require_finite


def overlaps(first: Tensor, second: Tensor, mode: str = "iou", aligned: bool = False) -> Tensor:
    """MMDetection's ``bbox_overlaps`` for boxes as cx cy w h, in fractions of the image."""
    return bbox_overlaps(bbox_cxcywh_to_xyxy(first), bbox_cxcywh_to_xyxy(second), mode, aligned, eps=1e-12)


def focal_cost(logits: Tensor, alpha: float, gamma: float, eps: float = 1e-8) -> Tensor:
    """Each logit's focal loss (Lin et al., 2017) as a positive, less that as a negative."""
    probability = logits.sigmoid()
    as_positive = -alpha * (1 - probability) ** gamma * (probability + eps).log()
    as_negative = (alpha - 1) * probability**gamma * (1 - probability + eps).log()
    return as_positive - as_negative


def least_cost_matches(costs: Tensor, counts: list[int]) -> Matches:
    """Give each object its own query, as far as there are queries.

    ``costs`` is (layers, batch, queries, objects), and ``counts`` says how many objects are not padding.
    """
    on_cpu = costs.cpu()
    require_finite(on_cpu)
    pairs = [
        (layer, image, query, target)
        for layer, layer_costs in enumerate(on_cpu.numpy())
        for image, count in enumerate(counts)
        for query, target in zip(
            *(rows.tolist() for rows in linear_sum_assignment(layer_costs[image, :, :count])), strict=True
        )
    ]
    return Matches.of(pairs, costs.device)


def assigner_matches(assigner: Any, logits: Tensor, boxes: Tensor, targets: Targets) -> Matches:
    """Ask one of MMDetection's assigners, for one layer and image at a time, as its DETR heads do."""
    require_finite(logits, boxes)
    pairs = []
    for layer, (image, count) in product(range(len(logits)), enumerate(targets.counts)):
        size = targets.sizes[image]
        predicted = InstanceData(
            scores=logits[layer, image], bboxes=bbox_cxcywh_to_xyxy(boxes[layer, image]) * size
        )
        objects = InstanceData(
            labels=targets.labels[image, :count],
            bboxes=bbox_cxcywh_to_xyxy(targets.boxes[image, :count]) * size,
        )
        width, height = size[:2].round().int().tolist()
        owners = assigner.assign(
            predicted, objects, img_meta={"img_shape": (height, width)}
        ).gt_inds  # from 1
        pairs += [
            (layer, image, query, owner - 1) for query, owner in enumerate(owners.tolist()) if owner > 0
        ]
    return Matches.of(pairs, logits.device)


def denoising_matches(targets: Targets, layers: int, groups: int) -> Matches:
    """In each group of ``Denoising``, the query that is an object's near copy."""
    group_size, device = 2 * max(targets.counts), targets.labels.device
    is_object = (
        torch.arange(max(targets.counts), device=device)
        < torch.tensor(targets.counts, device=device)[:, None]
    )
    layer, group, image, target = is_object.expand(layers, groups, -1, -1).nonzero(as_tuple=True)
    return Matches(layer, image, group * group_size + target, target)
