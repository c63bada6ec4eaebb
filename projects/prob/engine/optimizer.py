"""Optimizers that MMEngine lacks."""

from typing import Any

from mmdet.registry import OPTIMIZERS
from torch.optim import Optimizer


@OPTIMIZERS.register_module("TimmMuon")
def timm_muon(params: Any, **settings: Any) -> Optimizer:
    """Muon (Jordan et al., 2024). Unlike PyTorch's, it takes convolutions, and leaves vectors to AdamW."""
    from timm.optim import Muon

    return Muon(params, **settings)
