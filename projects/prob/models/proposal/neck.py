"""A light feature pyramid over a vision transformer's patch tokens."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ...ops.linear import is_eager

_BAND = 512  # cells
_ALL = slice(0, None)


def local_affinity(features: Tensor, window: int) -> Tensor:
    """Each cell's cosine with those in the ``window`` x ``window`` square around it, and 0 past the edge.

    From (batch, channels, rows, columns) to (batch, rows, columns, window * window).
    """
    _, _, rows, columns = features.shape
    cells = torch.arange(rows * columns, device=features.device).view(rows, columns)
    padded = functional.pad(cells, [window // 2] * 4, value=-1)
    neighbours = padded.unfold(0, window, 1).unfold(1, window, 1).reshape(rows * columns, -1)
    unit = functional.normalize(features.flatten(2).mT, dim=-1)
    reach = window // 2 * (columns + 1)

    def among(images: Tensor, band: slice, near: slice) -> Tensor:
        slots = (neighbours[band] - near.start).clamp(min=0).expand(*images.shape[:-2], -1, -1)
        return (images[..., band, :] @ images[..., near, :].mT).gather(-1, slots)

    def by_bands(image: Tensor) -> Tensor:
        """A band of cells meets only those near it, so the cost grows with the map, not with its square."""
        bands = (slice(start, start + _BAND) for start in range(0, rows * columns, _BAND))
        return torch.cat(
            [among(image, band, slice(max(band.start - reach, 0), band.stop + reach)) for band in bands]
        )

    cosines = torch.stack(list(map(by_bands, unit))) if is_eager() else among(unit, _ALL, _ALL)
    return cosines.masked_fill(neighbours < 0, 0).unflatten(1, (rows, columns))


def _convolve(layer: nn.Module, cells: Tensor) -> Tensor:
    """For maps that have their channels last."""
    return layer(cells.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.spatial = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Linear(width, width)

    def forward(self, cells: Tensor) -> Tensor:
        return cells + self.mix(functional.gelu(_convolve(self.spatial, self.norm(cells))))


@MODELS.register_module()
class PatchPyramid(nn.Module):
    """From maps of one size to ``num_outs`` maps, each half the size of the last.

    Besides the features, each level sees how alike neighbouring cells of the last input map are. That
    outlines an object whatever its class.

    Args:
        in_channels: The width of each input map.
        window: The side of the neighbourhood, in cells; odd.
        dropout: The share of input channels that training hides from each image. Cached features never
            vary, so without it a long training learns its pseudo-labels by heart.
        affinity_scale: Cosines are centred on one half and multiplied by this, for a spread near 1.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        num_outs: int = 3,
        window: int = 7,
        dropout: float = 0.0,
        affinity_scale: float = 4,
    ) -> None:
        super().__init__()
        self.window, self.affinity_scale = window, affinity_scale
        # A few channels of a transformer's inner blocks are tens of times the size of the others.
        self.norms = nn.ModuleList(nn.BatchNorm2d(width, affine=False) for width in in_channels)
        self.dropout = nn.Dropout2d(dropout)
        self.projections = nn.ModuleList(nn.Linear(width, out_channels) for width in in_channels)
        self.outlines = nn.ModuleList(nn.Linear(window**2, out_channels) for _ in range(num_outs))
        self.upward = nn.ModuleList(_Block(out_channels) for _ in range(num_outs))
        self.downward = nn.ModuleList(_Block(out_channels) for _ in range(num_outs))
        self.halve = nn.AvgPool2d(2, ceil_mode=True)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Maps of (batch, ``out_channels``, rows, columns), the finest first."""
        inputs = zip(self.projections, self.norms, maps, strict=True)
        cells = torch.stack(
            [project(self.dropout(norm(item)).permute(0, 2, 3, 1)) for project, norm, item in inputs]
        ).sum(0)
        semantic, levels = maps[-1], list[Tensor]()
        for outline, block in zip(self.outlines, self.upward, strict=True):
            if levels:
                cells, semantic = _convolve(self.halve, cells), self.halve(semantic)
            affinity = local_affinity(semantic, self.window)
            cells = block(cells + outline(self.affinity_scale * affinity - self.affinity_scale / 2))
            levels.append(cells)
        outputs: list[Tensor] = []
        for cells, block in zip(reversed(levels), self.downward, strict=True):
            if outputs:
                cells = cells + functional.interpolate(outputs[0], cells.shape[1:3]).permute(0, 2, 3, 1)
            outputs.insert(0, block(cells).permute(0, 3, 1, 2))
        return tuple(outputs)


@MODELS.register_module()
class DetailPyramid(PatchPyramid):
    """A ``PatchPyramid`` below which lies a level of twice the resolution, which also sees the pixels.

    The first input map is the image. ``num_outs`` counts the fine level.

    Args:
        pixel_channels: The widths of the two convolutions on the pixels.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        num_outs: int = 4,
        pixel_channels: Sequence[int] = (24, 64),
        window: int = 7,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(in_channels, out_channels, num_outs - 1, window, dropout)
        first, second = pixel_channels
        self.stem = nn.Sequential(
            nn.Conv2d(3, first, 4, stride=4, bias=False),
            nn.BatchNorm2d(first),
            nn.ReLU(),
            nn.Conv2d(first, second, 4, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(second),
            nn.ReLU(),
        )
        self.detail = nn.Linear(second, out_channels)
        self.quarters = nn.Linear(out_channels, 4 * out_channels)
        self.fine = _Block(out_channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = super().forward(maps[1:])
        cells = levels[0].permute(0, 2, 3, 1)
        batch, rows, columns, width = cells.shape
        quarters = self.quarters(cells).view(batch, rows, columns, 2, 2, width) + cells[:, :, :, None, None]
        cells = quarters.transpose(2, 3).reshape(batch, 2 * rows, 2 * columns, width)
        # No stride of 2 divides a patch of 14 pixels more than once.
        pixels = functional.interpolate(maps[0], (16 * rows, 16 * columns), mode="bilinear")
        cells = self.fine(cells + self.detail(self.stem(pixels).permute(0, 2, 3, 1)))
        return (cells.permute(0, 3, 1, 2), *levels)
