"""mmcv's CUDA attention as the peer on a GPU. ``mmcv-lite`` installs that kernel's source, uncompiled."""

from functools import cache
from importlib.resources import files
from typing import Any

import mmcv.ops.multi_scale_deform_attn
from mmdet.models.losses import focal_loss
from torch import Tensor
from torch.nn import functional

_BINDING = """
using at::Tensor;
using In = const Tensor&;
Tensor ms_deform_attn_cuda_forward(In, In, In, In, In, int);
void ms_deform_attn_cuda_backward(In, In, In, In, In, In, Tensor&, Tensor&, Tensor&, int);
"""


class _Kernel:
    """With the names under which mmcv calls it."""

    def __init__(self, built: Any) -> None:
        self.built = built

    def ms_deform_attn_forward(self, *tensors: Tensor, im2col_step: int) -> Tensor:
        return self.built.ms_deform_attn_cuda_forward(*tensors, im2col_step)

    def ms_deform_attn_backward(self, *tensors: Tensor, im2col_step: int) -> None:
        self.built.ms_deform_attn_cuda_backward(*tensors, im2col_step)


def _focal_loss(logits: Tensor, labels: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """MMDetection's own path for a CPU, in place of a second compiled operator."""
    classes = logits.shape[1]
    positives = functional.one_hot(labels, classes + 1)[:, :classes]
    return focal_loss.py_sigmoid_focal_loss(logits, positives, *arguments, **options)


@cache
def enable() -> None:
    """Needs ``nvcc`` and ``ninja``. PyTorch keeps the build."""
    from torch.utils.cpp_extension import load_inline

    sources = files("mmcv.ops") / "csrc"
    built = load_inline(
        "mmcv_attention",
        _BINDING,
        f'#include "{sources}/pytorch/cuda/ms_deform_attn_cuda.cu"',
        functions=["ms_deform_attn_cuda_forward", "ms_deform_attn_cuda_backward"],
        extra_include_paths=[f"{sources}/common", f"{sources}/common/cuda"],
        extra_cuda_cflags=["-O3"],
    )
    mmcv.ops.multi_scale_deform_attn.ext_module = _Kernel(built)
    focal_loss.sigmoid_focal_loss = _focal_loss
