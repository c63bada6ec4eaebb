"""Augmentation of a whole batch, which leaves its images of one size."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.dataset import pseudo_collate
from mmengine.registry import FUNCTIONS
from mmengine.structures import InstanceData

_OBJECTS = ("gt_instances", "ignored_instances")


@FUNCTIONS.register_module()
def collate_one_view(samples: list[dict], views: Sequence[dict]) -> dict:
    """Show a whole batch in one of ``views``, chosen at random, so that nothing needs padding.

    A view has ``zoom``, a factor on the size that the pipeline gave, and may have ``flip``.
    """
    view = views[np.random.randint(len(views))]
    return pseudo_collate([_in_view(sample, **view) for sample in samples])


@FUNCTIONS.register_module()
def collate_mosaics(samples: list[dict], views: Sequence[dict]) -> dict:
    """Stretch a batch's images to squares, and join them in mosaics, where their objects are small.

    One of ``views`` is chosen at random. Its ``scale`` is the side of each image in pixels, and so many lie
    ``across`` a mosaic. If the batch does not fill its last mosaic, its first images come again.
    """
    view = views[np.random.randint(len(views))]
    side, across = view["scale"], view["across"]
    tiles, each = [_resized(sample, (side, side)) for sample in samples], across**2
    groups = (range(start, start + each) for start in range(0, len(tiles), each))
    return pseudo_collate([_mosaic([tiles[at % len(tiles)] for at in group], across) for group in groups])


def _mosaic(tiles: list[dict], across: int) -> dict:
    grid = torch.stack([tile["inputs"] for tile in tiles]).unflatten(0, (across, across))
    image = grid.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    corners = [torch.tensor([at % across, at // across] * 2) * grid.shape[-1] for at in range(len(tiles))]
    sample = tiles[0]["data_samples"].new()
    sample.set_metainfo({"img_shape": tuple(image.shape[1:])})
    for key in filter(sample.__contains__, _OBJECTS):
        parts = [tile["data_samples"].get(key) for tile in tiles]
        joined = InstanceData.cat(parts)
        joined.bboxes = torch.cat([part.bboxes + at for part, at in zip(parts, corners, strict=True)])
        setattr(sample, key, joined)
    return {"inputs": image, "data_samples": sample}


def _in_view(packed: dict, zoom: float, flip: bool = False) -> dict:
    return _resized(packed, tuple(max(round(side * zoom), 1) for side in packed["inputs"].shape[1:]), flip)


def _resized(packed: dict, size: tuple[int, ...], flip: bool = False) -> dict:
    image, sample, (height, width) = packed["inputs"], packed["data_samples"], size
    for objects in (sample.get(key) for key in _OBJECTS if key in sample):
        boxes = get_box_tensor(objects.bboxes)
        boxes = boxes * boxes.new_tensor([width / image.shape[2], height / image.shape[1]] * 2)
        if flip:
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        objects.bboxes = boxes
    if size != image.shape[1:]:
        image = torch.nn.functional.interpolate(image[None], size, mode="bicubic", antialias=True)[0]
    sample.set_metainfo({"img_shape": size})
    return {"inputs": image.flip(-1) if flip else image, "data_samples": sample}
