"""Our operators in ONNX's standard ones, for any batch and image size."""

from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset18

from . import attention, suppression  # noqa: F401 (they define the operators)

OPSET = opset18.version
op: Any = opset18  # its annotations do not admit the Python numbers that it takes


def _ints(*values: int) -> Any:
    return op.Constant(value_ints=values)


def _deformable_attention(value: Any, level_shapes: Any, references: Any, offsets: Any, logits: Any) -> Any:
    """The steps of ``deformable_attention_reference``, which takes the maps' sizes as constants."""
    (heads, channels), (levels, points) = value.shape[2:], logits.shape[3:]

    def by_head(tensor: Any) -> Any:
        """From (batch, heads, ...) to (batch * heads, ...)."""
        return op.Reshape(tensor, op.Concat(_ints(-1), op.Shape(tensor, start=2), axis=0))

    sides = op.Cast(op.Gather(level_shapes, [1, 0], axis=1), to=TensorProto.FLOAT)
    positions = op.Add(op.Unsqueeze(references, [2, 4]), op.Div(offsets, op.Unsqueeze(sides, [1])))
    grids = by_head(op.Transpose(op.Sub(op.Mul(positions, 2.0), 1.0), perm=[0, 2, 1, 3, 4, 5]))
    weights = op.Softmax(op.Reshape(logits, [0, 0, 0, -1]), axis=-1)
    weights = op.Reshape(by_head(op.Transpose(weights, perm=[0, 2, 1, 3])), [0, 1, -1, levels, points])
    maps = by_head(op.Transpose(value, perm=[0, 2, 3, 1]))
    ends = op.CumSum(op.ReduceProd(level_shapes, [1], keepdims=0), 0)
    start, sums = _ints(0), []
    for level in range(levels):
        end, shape = op.Gather(ends, [level]), op.Gather(level_shapes, level)
        level_map = op.Reshape(op.Slice(maps, start, end, [2]), op.Concat(_ints(0, 0), shape, axis=0))
        samples = op.GridSample(level_map, op.Gather(grids, level, axis=2))
        sums.append(op.ReduceSum(op.Mul(samples, op.Gather(weights, level, axis=3)), [-1], keepdims=0))
        start = end
    output = op.Reshape(
        op.Sum(*sums), op.Concat(_ints(-1, heads, channels), op.Shape(logits, start=1, end=2), axis=0)
    )
    return op.Transpose(output, perm=[0, 3, 1, 2])


def _nms_keeps(boxes: Any, max_iou: float) -> Any:
    shape = op.Shape(boxes, end=2)
    count = op.Shape(boxes, start=1, end=2)
    falling = op.Cast(op.Range(op.Squeeze(count), 0, -1), to=TensorProto.FLOAT)
    chosen = op.NonMaxSuppression(boxes, op.Unsqueeze(op.Expand(falling, shape), [1]), count, [max_iou])
    ones = op.Expand(1, op.Shape(chosen, end=1))
    marks = op.ScatterND(op.Expand(0, shape), op.Gather(chosen, [0, 2], axis=1), ones)
    return op.Cast(marks, to=TensorProto.BOOL)


TRANSLATIONS: dict[Any, Callable] = {
    torch.ops.prob_owod.deformable_attention.default: _deformable_attention,
    torch.ops.prob_owod.nms_keeps.default: _nms_keeps,
}
