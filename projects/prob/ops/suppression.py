"""Non-maximum suppression of a batch, with results of a fixed size, so that a model can be exported."""

import torch
from torch import Tensor
from torchvision.ops import nms

_BEHIND_ALL = 2**30


def nms_indices(boxes: Tensor, max_iou: float, count: int) -> tuple[Tensor, Tensor]:
    """Of ``boxes``, (batch, boxes, 4) and best first, choose ``count``: the distinct ones, and then the rest.

    Returns their indices, and whether each is distinct: no better distinct box overlaps it by more than
    ``max_iou``.
    """
    distinct = operator(boxes, max_iou)
    places = torch.arange(boxes.shape[1], device=boxes.device)
    chosen = places.where(distinct, places + _BEHIND_ALL).topk(count, largest=False).indices
    return chosen, distinct.gather(1, chosen)


@torch.library.custom_op("prob_owod::distinct_boxes", mutates_args=())
def operator(boxes: Tensor, max_iou: float) -> Tensor:
    distinct = boxes.new_zeros(boxes.shape[:2], dtype=torch.bool)
    falling = -torch.arange(boxes.shape[1]).to(boxes)
    for image, candidates in enumerate(boxes):
        distinct[image, nms(candidates, falling, max_iou)] = True
    return distinct


@operator.register_fake
def _(boxes: Tensor, max_iou: float) -> Tensor:
    return boxes.new_empty(boxes.shape[:2], dtype=torch.bool)
