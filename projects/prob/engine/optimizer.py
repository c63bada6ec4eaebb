"""Optimizers that MMEngine lacks."""

from typing import Any

from mmdet.registry import OPTIMIZERS
from torch.optim import AdamW, Optimizer


@OPTIMIZERS.register_module()
class FusedAdamW(AdamW):
    """AdamW in one kernel for each distinct setting. Its checkpoints and AdamW's are interchangeable.

    With a ``paramwise_cfg``, MMEngine makes a group of each parameter, and PyTorch fuses only within a group.
    """

    def __init__(self, params: Any, **settings: Any) -> None:
        super().__init__(params, **{"fused": not settings.get("foreach"), **settings})

    def step(self, closure: Any = None) -> Any:
        groups, merged = self.param_groups, dict[str, dict]()
        for group in groups:
            empty = {**group, "params": []}
            merged.setdefault(repr(empty), empty)["params"] += group["params"]
        self.param_groups = list(merged.values())
        try:
            return super().step(closure)
        finally:
            self.param_groups = groups

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        groups = [{**group, "fused": self.defaults["fused"]} for group in state_dict["param_groups"]]
        super().load_state_dict({**state_dict, "param_groups": groups})


@OPTIMIZERS.register_module("TimmMuon")
def timm_muon(params: Any, **settings: Any) -> Optimizer:
    """Muon (Jordan et al., 2024). Unlike PyTorch's, it takes convolutions, and leaves vectors to AdamW."""
    from ..compat.muon import NativeMuon  # imports timm, which takes a second

    return NativeMuon(params, **settings)
