"""Put the fast layers into a model that is already built."""

from typing import Any

from mmcv.cnn import Linear
from mmcv.cnn.bricks.transformer import FFN
from mmcv.ops import MultiScaleDeformableAttention
from mmdet.models.backbones.resnet import Bottleneck, ResNet
from torch import nn

from .layers import DeformableAttention, FastFFN, FastLinear
from .resnet import FastBottleneck, FastResNet

_FAST_TYPES: dict[type, Any] = {
    MultiScaleDeformableAttention: DeformableAttention,
    FFN: FastFFN,
    nn.Linear: FastLinear,
    Linear: FastLinear,
    ResNet: FastResNet,
    Bottleneck: FastBottleneck,
}


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Run any MMDetection model's deformable attention, FFNs, linear layers and ResNet on our operators.

    Only the layers' types change, in place. Parameters, their names and their initialisation stay, so
    checkpoints load in both directions. A subclass, or a layer with an option that we lack, is left alone.
    """
    for module in model.modules():
        fast = _FAST_TYPES.get(type(module))
        if fast and (not hasattr(fast, "suits") or fast.suits(module)):
            module.__class__ = fast
    return model
