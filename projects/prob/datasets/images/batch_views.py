"""Augmentation that repeats, so that the features of each view can be cached."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.dataset import pseudo_collate
from mmengine.registry import FUNCTIONS


@FUNCTIONS.register_module()
def collate_one_view(samples: list[dict], views: Sequence[dict]) -> dict:
    """Show a whole batch in one of ``views``, chosen at random, so that nothing needs padding.

    A view has ``zoom``, a factor on the size that the pipeline gave, and may have ``flip``.
    """
    view = views[np.random.randint(len(views))]
    return pseudo_collate([_in_view(sample, **view) for sample in samples])


def _in_view(packed: dict, zoom: float, flip: bool = False) -> dict:
    image, sample = packed["inputs"], packed["data_samples"]
    height, width = size = tuple(max(round(side * zoom), 1) for side in image.shape[1:])
    for objects in filter(None, (sample.get("gt_instances"), sample.get("ignored_instances"))):
        boxes = get_box_tensor(objects.bboxes)
        boxes = boxes * boxes.new_tensor([width / image.shape[2], height / image.shape[1]] * 2)
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        objects.bboxes = boxes
    if size != image.shape[1:]:
        image = torch.nn.functional.interpolate(image[None], size, mode="bicubic", antialias=True)[0]
    sample.set_metainfo({"img_shape": size})
    return {"inputs": image.flip(-1) if flip else image, "data_samples": sample}
