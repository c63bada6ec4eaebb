import pytest
import torch
from timm.optim import Muon

from prob_owod.engine.optimizer import timm_muon


def first_update(optimizer):
    weights = torch.nn.Parameter(torch.zeros(16, 48))
    weights.grad = torch.randn(16, 48, generator=torch.Generator().manual_seed(0))
    optimizer([weights], lr=1).step()
    return weights.detach()


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_it_takes_timms_step_in_a_type_that_the_cpu_has(has_bfloat16, monkeypatch):
    monkeypatch.setattr("prob_owod.compat.muon.cpu_has_bfloat16", lambda: has_bfloat16)
    ours, timms = first_update(timm_muon), first_update(Muon)
    torch.testing.assert_close(ours, timms, atol=0.02, rtol=0)
    assert ours.equal(timms) == has_bfloat16
