"""What PyTorch's ONNX exporter needs of MMDetection's encoder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
import torch.fx.config
from mmdet.models.layers import DeformableDetrTransformerEncoder
from torch import Tensor

from . import patched


@contextmanager
def symbolic_level_shapes(cell_centres: Callable[[int, int, torch.device], Tensor]) -> Iterator[None]:
    """The encoder takes its maps' sizes out of a tensor, where the exporter cannot follow them.

    ``cell_centres`` gives x and y, (cells, 2), for a map of so many rows and columns.
    """
    shapes = []

    def shape_as_tensor(level: Tensor) -> Tensor:
        shapes.append(level.shape[2:])
        return torch.tensor(level.shape)

    def reference_points(encoder: Any, level_shapes: Tensor, valid_ratios: Tensor, device: Any) -> Tensor:
        centres = torch.cat([cell_centres(rows, columns, device) for rows, columns in shapes])
        shapes.clear()
        return centres[:, None] * valid_ratios[:, None]

    with (
        patched(torch, "_shape_as_tensor", shape_as_tensor),
        patched(DeformableDetrTransformerEncoder, "get_encoder_reference_points", reference_points),
    ):
        yield


def without_stack_traces() -> AbstractContextManager[None]:
    """Recording each node's would take a fifth of an export's time."""
    return patched(torch.fx.config, "do_not_emit_stack_traces", True)
