"""Non-maximum suppression of a batch, with results of a fixed size, so that a model can be exported."""

import torch
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor
from torchvision.ops import nms

_BEHIND_ALL = 2**30
_MOST_PAIRS = 2**25  # of boxes, whose overlaps are in memory at a time


def nms_indices(boxes: Tensor, max_iou: float, count: int) -> tuple[Tensor, Tensor]:
    """Choose ``count`` of ``boxes``, (batch, boxes, 4) and best first: first those that NMS keeps.

    Returns their indices and whether NMS keeps each, both (batch, count).
    """
    kept = operator(boxes, max_iou)
    ranks = torch.arange(boxes.shape[1], device=boxes.device)
    chosen = ranks.where(kept, ranks + _BEHIND_ALL).topk(count, largest=False).indices
    return chosen, kept.gather(1, chosen)


@torch.library.custom_op("prob_owod::nms_keeps", mutates_args=())
def operator(boxes: Tensor, max_iou: float) -> Tensor:
    """From boxes that are best first, (batch, boxes, 4), whether NMS keeps each, (batch, boxes)."""
    kept = boxes.new_zeros(boxes.shape[:2], dtype=torch.bool)
    falling = -torch.arange(boxes.shape[1]).to(boxes)
    for image, candidates in enumerate(boxes):
        kept[image, nms(candidates, falling, max_iou)] = True
    return kept


@operator.register_kernel("cuda")
def keeps_at_once(boxes: Tensor, max_iou: float) -> Tensor:
    """The same for many images together (Zheng et al., 2021). A GPU would wait after each single one."""
    images = max(_MOST_PAIRS // max(boxes.shape[1], 1) ** 2, 1)
    overlapping = [bbox_overlaps(some, some, eps=1e-12) > max_iou for some in boxes.split(images)]
    beats = torch.cat(overlapping).triu(1)
    kept = beats.new_ones(boxes.shape[:2])
    # Each round settles at least one more box.
    while not (left := ~(beats & kept[..., None]).any(1)).equal(kept):
        kept = left
    return kept


@operator.register_fake
def _(boxes: Tensor, max_iou: float) -> Tensor:
    return boxes.new_empty(boxes.shape[:2], dtype=torch.bool)
