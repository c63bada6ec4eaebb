"""MMDetection's ResNet with its channels last, and each frozen batch norm folded into its convolution."""

from typing import Any

import torch
from mmdet.models.backbones.resnet import Bottleneck, ResNet
from torch import Tensor, nn
from torch.nn import functional


def _conv_norm(conv: Any, norm: Any, x: Tensor) -> Tensor:
    """Folded anew in each call: a kept copy would go stale when a hook writes to a weight's ``data``."""
    frozen = (
        isinstance(norm, nn.BatchNorm2d) and not norm.training and norm.affine and norm.track_running_stats
    )
    if not (frozen and type(conv) is nn.Conv2d):
        return norm(conv(x))
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight, bias = conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
    return functional.conv2d(x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


class FastBottleneck(Bottleneck):
    """A block whose frozen batch norms are folded into its convolutions."""

    @staticmethod
    def suits(stock: Bottleneck) -> bool:
        """Whether this class computes what ``stock`` does."""
        return stock.conv_cfg is None and not (stock.with_plugins or stock.with_dcn or stock.with_cp)

    def forward(self, x: Tensor) -> Tensor:
        out = _conv_norm(self.conv1, self.norm1, x).relu_()
        out = _conv_norm(self.conv2, self.norm2, out).relu_()
        out = _conv_norm(self.conv3, self.norm3, out)
        if self.downsample is not None:
            *pools, conv, norm = self.downsample
            x = _conv_norm(conv, norm, nn.Sequential(*pools)(x))
        return out.add_(x).relu_()


class FastResNet(ResNet):
    """A ResNet that keeps its channels last."""

    @staticmethod
    def suits(stock: ResNet) -> bool:
        """Whether this class computes what ``stock`` does."""
        # With channels last and fewer than 16 of them, oneDNN's strided 1 x 1 backward corrupts the heap.
        wide = stock.stem_channels % 16 == stock.base_channels % 16 == 0
        return wide and stock.conv_cfg is None and stock.dcn is None and not stock.deep_stem

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = _conv_norm(self.conv1, self.norm1, x.contiguous(memory_format=torch.channels_last))
        x = self.maxpool(x).relu()  # they commute, and this way the ReLU has a quarter of the pixels
        maps = [x := getattr(self, name)(x) for name in self.res_layers]
        return tuple(item for stage, item in enumerate(maps) if stage in self.out_indices)
