"""What the inside of a box looks like to the backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_RING = 0.3  # its width, in sides of the box
_LEAST_FIT = 0.02  # so that a class with no look of its own is still ranked by its head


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
    """From a (..., channels, rows, columns) map, the mean unit feature in each box."""
    return _mean(feature_map, _coverage(boxes, *feature_map.shape[-2:]))


def around(feature_map: Tensor, boxes: Tensor) -> Tensor:
    """The same for a ring around each box, at least a cell wide."""
    rows, columns = feature_map.shape[-2:]
    cell = 1 / torch.tensor([columns, rows], device=boxes.device)
    reach = (_RING * (boxes[..., 2:] - boxes[..., :2])).maximum(cell)
    wider = boxes + torch.cat([-reach, reach], dim=-1)
    return _mean(feature_map, _coverage(wider, rows, columns) - _coverage(boxes, rows, columns))


class Looks(nn.Module):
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

    def likeness(self, features: Tensor) -> Tensor:
        """(..., boxes, classes): about 1 for a class's own objects, and 0 for the average of its photos."""
        directions = functional.normalize(self.objects - self.photos, dim=1)
        start, end = ((directions * point).sum(1) for point in (self.photos, self.objects))
        return ((features.to(directions) @ directions.T - start) / (end - start).clamp(min=1e-9)).clamp(
            0.0, 1.2
        )

    def fit(self, feature_map: Tensor, boxes: Tensor) -> Tensor:
        """(..., boxes, classes): how far a box holds a class's look, and leaves none of it outside."""
        within, outside = (self.likeness(pool(feature_map, boxes)) for pool in (inside, around))
        return (within * (within - 0.7 * outside)).clamp(_LEAST_FIT, 1.0)
