"""A decoder whose queries are the most promising cells of the feature maps (Zhu et al., 2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.layers import DeformableDetrTransformerDecoderLayer
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor, nn

from ..ops.suppression import distinct_first
from .found import rows_of
from .proposal_head import ProposalHead

_CANDIDATES_PER_QUERY = 4


def cell_boxes(rows: int, columns: int, side: float, device: torch.device) -> Tensor:
    """A square of ``side`` cells around each cell, as cx cy w h in fractions of the map."""
    ys, xs = torch.meshgrid(*(torch.arange(n, device=device) + 0.5 for n in (rows, columns)), indexing="ij")
    sides = torch.full_like(xs, side)
    return torch.stack([xs / columns, ys / rows, sides / columns, sides / rows], dim=-1).flatten(0, 1)


def _standardised(boxes: Tensor) -> Tensor:
    """Centres and log sizes, with about zero mean and a spread near 1."""
    return torch.cat([8 * boxes[..., :2] - 4, boxes[..., 2:].log() + 2], dim=-1)


@MODELS.register_module()
class ProposalDecoder(nn.Module):
    """Every cell proposes a box. The best distinct ones become queries, and each layer refines their boxes.

    Args:
        layer_cfg: The arguments of ``DeformableDetrTransformerDecoderLayer``.
        train_queries: Training can do with fewer queries than the detector's ``num_queries``.
        anchor_side: The side, in cells, of the box that a cell's proposal starts from.
        max_overlap: Of two proposals with a higher IoU, the weaker becomes a query only if too few are left.
    """

    def __init__(
        self,
        num_layers: int,
        layer_cfg: dict,
        train_queries: int | None = None,
        max_overlap: float = 0.7,
        anchor_side: float = 2,
    ) -> None:
        super().__init__()
        self.train_queries, self.max_overlap = train_queries, max_overlap
        self.anchor_side = anchor_side
        self.layers = nn.ModuleList(
            DeformableDetrTransformerDecoderLayer(**layer_cfg) for _ in range(num_layers)
        )
        width = layer_cfg["cross_attn_cfg"]["embed_dims"]
        self.norm = nn.LayerNorm(width)
        self.box_embedding = nn.Sequential(nn.Linear(4, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, maps: Sequence[Tensor], head: ProposalHead, num_queries: int) -> dict[str, Any]:
        """The arguments of the head's ``loss`` and ``find``."""
        shapes, device = [tuple(item.shape[2:]) for item in maps], maps[0].device
        cells = self.norm(torch.cat([item.flatten(2).mT for item in maps], dim=1))
        anchors = torch.cat([cell_boxes(rows, columns, self.anchor_side, device) for rows, columns in shapes])
        proposals = head.propose(cells, anchors)
        scores, boxes = head.rescored(proposals.logits.detach().sigmoid()).amax(-1), proposals.boxes.detach()
        count = self.train_queries if self.training and self.train_queries else num_queries
        chosen = self._choose(scores, boxes, count)
        queries, boxes = rows_of(cells, chosen), rows_of(boxes, chosen)

        hidden_states, references = list[Tensor](), list[Tensor]()
        for layer in self.layers:
            if hidden_states:
                with torch.no_grad():
                    boxes = head.regress(queries, boxes)
            queries = layer(
                queries,
                query_pos=self.box_embedding(_standardised(boxes)),
                value=cells,
                reference_points=boxes[:, :, None],
                spatial_shapes=torch.tensor(shapes, device=device),
            )
            hidden_states.append(queries)
            references.append(boxes)
        return {"hidden_states": torch.stack(hidden_states), "references": references, "proposals": proposals}

    def _choose(self, scores: Tensor, boxes: Tensor, count: int) -> Tensor:
        """The indices of the cells, (batch, queries)."""
        cells = scores.shape[1]
        candidates = scores.topk(min(_CANDIDATES_PER_QUERY * count, cells)).indices
        corners = bbox_cxcywh_to_xyxy(rows_of(boxes, candidates))
        return rows_of(candidates, distinct_first(corners, self.max_overlap, min(count, cells))[0])
