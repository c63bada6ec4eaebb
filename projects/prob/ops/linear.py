"""Matrix products at the CPU's full rate."""

import torch
from torch import Tensor
from torch.nn import functional

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
_FEWEST_MULTIPLICATIONS = 2**24  # below this, the call costs more than it saves


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """``functional.linear``. In float32 that calls MKL, which runs at half speed on AMD's AVX-512 CPUs.

    As a 1 x 1 convolution, the same product goes to oneDNN, which does not ask who made the CPU.
    """
    in_float32 = rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if (
        not (_HAS_AVX512 and in_float32 and is_eager())
        or rows.numel() * len(weight) < _FEWEST_MULTIPLICATIONS
    ):
        return functional.linear(rows, weight, bias)
    pixels = rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)
    # On one thread PyTorch sends only dilated ones there, and a single tap has nothing to dilate.
    dilation = 2 if torch.get_num_threads() == 1 else 1
    product = functional.conv2d(pixels, weight[:, :, None, None], bias, dilation=dilation)
    return product.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], len(weight))


def is_eager() -> bool:
    """A compiler or an exporter should see the plain operators, and no choice that depends on a size."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())
