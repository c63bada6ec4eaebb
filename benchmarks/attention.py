"""The attention operator against mmcv's."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from prob_owod.ops.attention import deformable_attention

# isort: split
from mmcv.ops import multi_scale_deform_attn as peer
from mmdet.models.layers import DeformableDetrTransformerEncoder

from . import mmcv_cuda
from .sides import Case
from .timing import print_table, seconds

HEADS, CHANNELS, POINTS = 8, 32, 4
CASES = [  # the image, the number of queries if not one for each pixel, and the offsets' spread in pixels
    (Case(1, 800, 1066), None, 3),
    (Case(1, 800, 1066), None, 20),
    (Case(2, 480, 640), None, 3),
    (Case(1, 240, 320), None, 3),
    (Case(2, 800, 1066), 100, 3),
]


def _both_ways(attend: Callable[..., Tensor], *leaves: Tensor) -> tuple[float, float]:
    """Seconds for the forward call, and for that with the backward one."""
    with torch.no_grad():
        upstream, forward = torch.randn_like(attend(*leaves)), seconds(lambda: attend(*leaves), repeats=9)
    leaves = tuple(leaf.detach().requires_grad_() for leaf in leaves)
    return forward, seconds(lambda: torch.autograd.grad(attend(*leaves), leaves, upstream), repeats=9)


def _rows(case: Case, queries: int | None, spread: float, device: str) -> Iterator[list[str]]:
    torch.manual_seed(0)
    sides = [(-(-case.height // stride), -(-case.width // stride)) for stride in (8, 16, 32, 64)]
    with torch.device(device):
        shapes, ratios = torch.tensor(sides), torch.ones(case.batch, len(sides), 2)
        references = DeformableDetrTransformerEncoder.get_encoder_reference_points(shapes, ratios, device)
        value = torch.randn(*references.shape[:2], HEADS, CHANNELS)
        if queries:
            references = references[:, torch.randperm(value.shape[1])[:queries]]
        logits = torch.randn(*references.shape[:2], HEADS, len(sides), POINTS)
        offsets = spread * torch.randn(*logits.shape, 2)
    starts = shapes.prod(1).cumsum(0) - shapes.prod(1)

    def ours(value: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
        return deformable_attention(value, shapes, references, offsets, logits).flatten(2)

    def theirs(value: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
        if device == "cuda":
            return peer.MultiScaleDeformableAttnFunction.apply(value, shapes, starts, positions, weights, 64)
        return peer.multi_scale_deformable_attn_pytorch(value, shapes, positions, weights)

    positions = references[:, :, None, :, None] + offsets / shapes.flip(1)[:, None]
    prepared = value, positions, logits.flatten(3).softmax(-1).view_as(logits)
    torch.testing.assert_close(ours(value, offsets, logits), theirs(*prepared), atol=1e-3, rtol=0)
    slow = _both_ways(theirs, *prepared)
    for dtype in ("float32", "bfloat16", "float16") if device == "cuda" else ("float32",):
        fast = _both_ways(ours, *(tensor.to(getattr(torch, dtype)) for tensor in (value, offsets, logits)))
        row = [str(case), f"{references.shape[1]:,}", str(spread), dtype]
        for before, after in zip(slow, fast, strict=True):
            row += [f"{1e3 * before:.2f} / {1e3 * after:.2f}", f"{before / after:.1f}x"]
        yield row


def report(device: str) -> None:
    if device == "cuda":
        mmcv_cuda.enable()
    print_table(
        "One attention call in ms, mmcv in float32 / ours. Only ours includes the softmax and the positions.",
        ["Images", "Queries", "Spread, px", "Ours in", "Forward", "Ratio", "With backward", "Ratio"],
        (row for case in CASES for row in _rows(*case, device)),
    )
