"""The backbone's mean feature in a box, and its similarity to the prototype of a class."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _coverage(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """(..., boxes, cells): the share of each cell that lies in each box, given in fractions of the image."""

    def along(start: Tensor, end: Tensor, cells: int) -> Tensor:
        edges = torch.arange(cells, device=boxes.device)
        return (end * cells - edges).clamp(0, 1) - (start * cells - edges).clamp(0, 1)

    x1, y1, x2, y2 = boxes.split(1, dim=-1)
    return (along(y1, y2, rows)[..., None] * along(x1, x2, columns)[..., None, :]).flatten(-2)


def _mean(feature_map: Tensor, coverage: Tensor) -> Tensor:
    cells = functional.normalize(feature_map.flatten(-2).mT.float(), dim=-1)
    return (functional.normalize(coverage, p=1, dim=-1).to(cells) @ cells).to(coverage.device)


def inside(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """The mean unit feature in each box, (..., boxes, channels), of a map, (..., channels, rows, columns).

    ``boxes`` are corners in fractions of the image, (..., boxes, 4).
    """
    return _mean(feature_map, _coverage(boxes, *feature_map.shape[-2:]))


def around(feature_map: Tensor, boxes: Tensor, ring_width: float = 0.3) -> Tensor:
    """The same for a ring around each box. Its width is in sides of the box, and at least a cell."""
    rows, columns = feature_map.shape[-2:]
    cell = 1 / torch.tensor([columns, rows], device=boxes.device)
    reach = (ring_width * (boxes[..., 2:] - boxes[..., :2])).maximum(cell)
    wider = boxes + torch.cat([-reach, reach], dim=-1)
    return _mean(feature_map, _coverage(wider, rows, columns) - _coverage(boxes, rows, columns))


class ClassPrototypes(nn.Module):
    """Each class's mean feature, and that of the photos that it was seen in.

    From a few examples, a head learns where a class's objects end, but not well what else they are not. The
    backbone's own features know that.
    """

    objects: Tensor
    photos: Tensor

    def __init__(self, classes: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("objects", torch.zeros(classes, channels))
        self.register_buffer("photos", torch.zeros(classes, channels))

    def extended(self, more: "ClassPrototypes") -> "ClassPrototypes":
        """These prototypes and then ``more``, on the CPU."""
        joined = ClassPrototypes(0, 0)
        joined.objects = torch.cat([self.objects.cpu(), more.objects.cpu()])
        joined.photos = torch.cat([self.photos.cpu(), more.photos.cpu()])
        return joined

    def similarity(self, features: Tensor, most: float = 1.2) -> Tensor:
        """From (..., channels) to (..., classes): 1 at a prototype, and 0 at the mean of its photos."""
        directions = functional.normalize(self.objects - self.photos, dim=1)
        start, end = ((directions * point).sum(1) for point in (self.photos, self.objects))
        along = (features.to(directions) @ directions.T - start) / (end - start).clamp(min=1e-9)
        return along.clamp(0.0, most)

    def box_similarity(
        self, feature_map: Tensor, boxes: Tensor, ring_weight: float = 0.7, least: float = 0.02
    ) -> Tensor:
        """(..., boxes, classes): high if a box resembles the prototype, and the ring around it does not.

        It is at ``least`` this, so that the head still ranks a class that has no distinct prototype.
        """
        within, outside = (self.similarity(pool(feature_map, boxes)) for pool in (inside, around))
        return (within * (within - ring_weight * outside)).clamp(least, 1.0)
