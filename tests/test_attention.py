import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.ops import MultiScaleDeformableAttention
from support import tiny_model

from prob_owod.ops.attention import DeformableAttention, deformable_attention
from prob_owod.ops.reference import deformable_attention_reference

sizes = st.integers(1, 4)


def random_inputs(shapes, batch=2, queries=3, heads=2, channels=5, points=2):
    layout = (batch, queries, heads, len(shapes), points)
    value = torch.randn(batch, sum(height * width for height, width in shapes), heads, channels)
    return value, torch.tensor(shapes), torch.rand(*layout, 2) * 2 - 0.5, torch.rand(layout)


@given(st.lists(st.tuples(sizes, sizes), min_size=1, max_size=3), st.tuples(*[sizes] * 5), st.integers(0, 99))
def test_kernels_agree_with_the_reference(shapes, dimensions, seed):
    torch.manual_seed(seed)
    value, levels, positions, weights = random_inputs(shapes, *dimensions)
    weights = weights.transpose(0, 1).contiguous().transpose(0, 1)
    leaves = [tensor.requires_grad_() for tensor in (value, positions, weights)]
    ours, reference = (
        f(value, levels, positions, weights) for f in (deformable_attention, deformable_attention_reference)
    )
    torch.testing.assert_close(ours, reference)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(output, leaves, upstream) for output in (ours, reference)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("position", [float("nan"), float("inf"), -1e30])
def test_a_wild_position_samples_nothing(position):
    value, levels, positions, weights = random_inputs([(3, 4)])
    assert not deformable_attention(value, levels, torch.full_like(positions, position), weights).any()


def test_maps_larger_than_the_value_are_refused():
    value, levels, positions, weights = random_inputs([(3, 4)])
    with pytest.raises(ValueError, match="Shapes disagree"):
        deformable_attention(value, levels + 1, positions, weights)


def test_layer_starts_and_computes_as_mmcvs_does():
    torch.manual_seed(0)
    theirs = MultiScaleDeformableAttention(32, 4, num_levels=2, num_points=3, batch_first=True).eval()
    ours = DeformableAttention(32, 4, num_levels=2, num_points=3).eval()
    torch.testing.assert_close(ours.sampling_offsets.bias, theirs.sampling_offsets.bias)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    ours.load_state_dict(theirs.state_dict())
    query = torch.randn(2, 5, 32)
    arguments = {
        "value": torch.randn(2, 26, 32),
        "query_pos": torch.randn(2, 5, 32),
        "reference_points": torch.rand(2, 5, 2, 2),
        "spatial_shapes": torch.tensor([[4, 5], [2, 3]]),
        "key_padding_mask": torch.rand(2, 26) < 0.3,
    }
    torch.testing.assert_close(ours(query, **arguments), theirs(query, **arguments))


def test_detector_uses_only_our_attention_and_keeps_its_initialisation():
    modules = list(tiny_model().modules())
    assert not any(isinstance(module, MultiScaleDeformableAttention) for module in modules)
    ours = [module for module in modules if isinstance(module, DeformableAttention)]
    assert len(ours) == 3
    assert not any(module.sampling_offsets.weight.any() for module in ours)
