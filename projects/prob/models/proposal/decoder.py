"""A decoder whose queries are the most promising cells of the feature maps (Zhu et al., 2021)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from mmdet.models.layers import DeformableDetrTransformerDecoderLayer
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor, nn

from ...ops.suppression import nms_indices
from ..outputs import DecoderOutputs
from ..predictions import rows_of


class Cells(NamedTuple):
    """The cells of all feature maps, in one sequence."""

    features: Tensor  # (batch, cells, D)
    anchors: Tensor  # (cells, 4), a square around each
    shapes: list[tuple[int, int]]  # the rows and columns of each map


def cell_boxes(rows: int, columns: int, side: float, device: torch.device) -> Tensor:
    """A square of ``side`` cells around each cell, (cells, 4), as cx cy w h in fractions of the map."""
    ys, xs = torch.meshgrid(*(torch.arange(n, device=device) + 0.5 for n in (rows, columns)), indexing="ij")
    sides = torch.full_like(xs, side)
    return torch.stack([xs / columns, ys / rows, sides / columns, sides / rows], dim=-1).flatten(0, 1)


def _standardised(boxes: Tensor, centre_scale: float = 8, mean_log_size: float = -2) -> Tensor:
    """Centres and log sizes, with about zero mean and a spread near 1."""
    return torch.cat(
        [centre_scale * boxes[..., :2] - centre_scale / 2, boxes[..., 2:].log() - mean_log_size], dim=-1
    )


@MODELS.register_module()
class ProposalDecoder(nn.Module):
    """The best proposals that are left after NMS become queries, and each layer refines their boxes.

    Args:
        layer_cfg: The arguments of ``DeformableDetrTransformerDecoderLayer``.
        train_queries: Training can do with fewer queries than the detector's ``num_queries``.
        anchor_side: The side, in cells, of the box that a cell's proposal starts from.
        max_overlap: Of two proposals with a higher IoU, the weaker becomes a query only if too few are left.
        candidates_per_query: That NMS starts from so many proposals for each query.
    """

    def __init__(
        self,
        num_layers: int,
        layer_cfg: dict,
        train_queries: int | None = None,
        max_overlap: float = 0.7,
        anchor_side: float = 2,
        candidates_per_query: int = 4,
    ) -> None:
        super().__init__()
        self.train_queries, self.max_overlap = train_queries, max_overlap
        self.anchor_side, self.candidates_per_query = anchor_side, candidates_per_query
        self.layers = nn.ModuleList(
            DeformableDetrTransformerDecoderLayer(**layer_cfg) for _ in range(num_layers)
        )
        width = layer_cfg["cross_attn_cfg"]["embed_dims"]
        self.norm = nn.LayerNorm(width)
        self.box_embedding = nn.Sequential(nn.Linear(4, width), nn.GELU(), nn.Linear(width, width))

    def cells(self, maps: Sequence[Tensor]) -> Cells:
        """From the neck's maps, each (batch, D, rows, columns)."""
        shapes = [(item.shape[2], item.shape[3]) for item in maps]
        features = self.norm(torch.cat([item.flatten(2).mT for item in maps], dim=1))
        anchors = [cell_boxes(rows, columns, self.anchor_side, features.device) for rows, columns in shapes]
        return Cells(features, torch.cat(anchors), shapes)

    def forward(
        self,
        cells: Cells,
        scores: Tensor,
        boxes: Tensor,
        num_queries: int,
        refine: Callable[[Tensor, Tensor], Tensor],
    ) -> DecoderOutputs:
        """Decode the cells whose proposals have the best ``scores``, (batch, cells).

        Between layers, ``refine`` makes new ``boxes``, (batch, queries, 4), of the queries and the old boxes.
        """
        chosen = self._choose(
            scores, boxes, self.train_queries if self.training and self.train_queries else num_queries
        )
        queries, boxes = rows_of(cells.features, chosen), rows_of(boxes, chosen)
        by_layer, references = list[Tensor](), list[Tensor]()
        for layer in self.layers:
            if by_layer:
                with torch.no_grad():
                    boxes = refine(queries, boxes)
            queries = layer(
                queries,
                query_pos=self.box_embedding(_standardised(boxes)),
                value=cells.features,
                reference_points=boxes[:, :, None],
                spatial_shapes=torch.tensor(cells.shapes, device=boxes.device),
            )
            by_layer.append(queries)
            references.append(boxes)
        return DecoderOutputs(torch.stack(by_layer), references)

    def _choose(self, scores: Tensor, boxes: Tensor, count: int) -> Tensor:
        """The indices of the cells, (batch, queries)."""
        cells = scores.shape[1]
        candidates = scores.topk(min(self.candidates_per_query * count, cells)).indices
        corners = bbox_cxcywh_to_xyxy(rows_of(boxes, candidates))
        return rows_of(candidates, nms_indices(corners, self.max_overlap, min(count, cells))[0])
