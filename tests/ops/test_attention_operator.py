"""Each back end against the reference, and the reference against mmcv.

Without a GPU, Triton's interpreter runs the Triton kernel on the CPU.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import run, threads

# isort: split
from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

from prob_owod.ops import attention
from prob_owod.ops.attention import deformable_attention
from prob_owod.ops.attention_reference import deformable_attention_reference

sizes = st.integers(1, 4)
level_lists = st.lists(st.tuples(sizes, sizes), min_size=1, max_size=3)


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    if request.param == "numba":
        return "cpu"
    pytest.importorskip("triton")
    from prob_owod.ops import attention_triton

    monkeypatch.setattr(attention, "_kernels", lambda value: attention_triton)
    return "cuda" if torch.cuda.is_available() else "cpu"


def random_inputs(shapes, batch=2, queries=3, heads=2, points=2, channels=5, seed=0):
    """About half of the points are off their maps."""
    torch.manual_seed(seed)
    layout = (batch, queries, heads, len(shapes), points)
    value = torch.randn(batch, sum(height * width for height, width in shapes), heads, channels)
    references = torch.rand(batch, queries, len(shapes), 2)
    return [value, torch.tensor(shapes), references, 1.5 * torch.randn(*layout, 2), 3 * torch.randn(layout)]


def strided(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)


def with_gradients(function, inputs, device="cpu"):
    inputs = [tensor.detach().to(device).requires_grad_(tensor.is_floating_point()) for tensor in inputs]
    output = function(*inputs)
    upstream = strided(torch.arange(output.numel()).view(output.shape) % 7 / 4 - 1).to(output)
    gradients = torch.autograd.grad(output, [tensor for tensor in inputs if tensor.requires_grad], upstream)
    return [tensor.cpu() for tensor in (output, *gradients)]


def assert_agrees(inputs, device, tolerance=1e-4):
    ours = with_gradients(deformable_attention, inputs, device)
    expected = with_gradients(deformable_attention_reference, inputs)
    torch.testing.assert_close(ours, expected, atol=tolerance, rtol=tolerance)


@given(level_lists, st.tuples(*[sizes] * 5), st.integers(0, 99))
def test_the_reference_is_mmcvs(shapes, dimensions, seed):
    value, levels, references, offsets, logits = inputs = random_inputs(shapes, *dimensions, seed)
    positions = references[:, :, None, :, None] + offsets / levels.flip(1)[:, None]
    weights = logits.flatten(3).softmax(-1).view(logits.shape)
    expected = multi_scale_deformable_attn_pytorch(value, levels, positions, weights)
    torch.testing.assert_close(deformable_attention_reference(*inputs).flatten(2), expected)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(level_lists, st.tuples(*[st.integers(1, 3)] * 4), st.sampled_from([5, 32]), st.integers(0, 99))
def test_random_shapes_in_strided_tensors(device, shapes, dimensions, channels, seed):
    assert_agrees(list(map(strided, random_inputs(shapes, *dimensions, channels, seed))), device)


def test_more_queries_than_a_block(device):
    assert_agrees(random_inputs([(5, 7), (2, 3)], batch=1, queries=37, channels=32), device)


def test_points_on_pixels_and_borders(device):
    """With sides that are powers of two every position is exact, so even the kinks' slopes must agree."""
    pixels = torch.tensor([-1.5, -1, -0.5, 0, 1, 1.5, 2, 3, 3.5, 4, 4.5])
    inputs = random_inputs([(2, 4)], batch=1, queries=len(pixels) ** 2, heads=1, points=1)
    inputs[2].zero_()
    inputs[3] = (torch.cartesian_prod(pixels, pixels) + 0.5).view_as(inputs[3])
    assert_agrees(inputs, device)


@pytest.mark.parametrize("which", [2, 3], ids=["reference", "offset"])
@pytest.mark.parametrize("wild", [float("nan"), float("inf"), -float("inf"), -1e30, 2.0**32])
def test_a_wild_position_samples_nothing(device, which, wild):
    inputs = random_inputs([(3, 4)])
    inputs[which][0, ..., 0] = wild
    output, *gradients = with_gradients(deformable_attention, inputs, device)
    assert not any(tensor[0].any() for tensor in (output, *gradients))
    assert output[1].any()
    assert_agrees(inputs, device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_float32(device, dtype):
    """Thousands of small gradients meet in one pixel, where a 16-bit sum would stall."""
    inputs = random_inputs([(1, 1)], batch=1, queries=3000, heads=1, points=1)
    inputs[2].fill_(0.5)
    inputs[3] /= 8
    inputs = [tensor.to(dtype) if index in (0, 3, 4) else tensor for index, tensor in enumerate(inputs)]
    assert_agrees(inputs, device, tolerance=2 * torch.finfo(dtype).eps)


def test_no_queries(device):
    output, value_grad, *_ = with_gradients(deformable_attention, random_inputs([(3, 4)], queries=0), device)
    assert output.shape == (2, 0, 2, 5) and not value_grad.any()


def test_gradients_match_finite_differences():
    inputs = [t.double().requires_grad_() if t.is_floating_point() else t for t in random_inputs([(2, 3)])]
    assert torch.autograd.gradcheck(deformable_attention, inputs)


def test_schema_fake_tensors_and_autograd_are_registered(device):
    inputs = [t.to(device).requires_grad_(t.is_floating_point()) for t in random_inputs([(3, 4)], batch=1)]
    assert set(torch.library.opcheck(attention.operator, inputs).values()) == {"SUCCESS"}


def test_autocast_keeps_the_references_precise():
    inputs = random_inputs([(3, 300)])
    halves = [tensor.bfloat16() if index in (0, 3, 4) else tensor for index, tensor in enumerate(inputs)]
    with torch.autocast("cpu", torch.bfloat16):
        output = deformable_attention(*halves)
    expected = deformable_attention_reference(halves[0].float(), *halves[1:])
    torch.testing.assert_close(output, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("which", range(5))
def test_shapes_that_disagree_are_refused(which):
    inputs = random_inputs([(3, 4)])
    inputs[which] = inputs[which] + 1 if which == 1 else inputs[which][:, 1:]
    with pytest.raises(ValueError, match="do not"):
        deformable_attention(*inputs)


def test_any_number_of_threads_gives_the_same_bits():
    inputs, results = random_inputs([(6, 5), (3, 2)], batch=3, queries=50, heads=3), []
    for count in (1, 2, 5):
        with threads(count):
            results.append(with_gradients(deformable_attention, inputs))
            assert torch.get_num_threads() == count
    with ThreadPoolExecutor(4) as pool:
        results += pool.map(lambda _: with_gradients(deformable_attention, inputs), range(8))
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], atol=0, rtol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_can_run_the_kernel():
    inputs = random_inputs([(3, 4)])
    with threads(2):
        expected = deformable_attention(*inputs)
        loader = torch.utils.data.DataLoader(
            [0],
            num_workers=1,
            collate_fn=lambda _: deformable_attention(*inputs),
            multiprocessing_context="fork",
        )
        assert next(iter(loader)).equal(expected)


def test_a_second_process_compiles_nothing():
    with threads(2):
        deformable_attention(*random_inputs([(1, 1)]))
    code = (
        "import torch; from prob_owod.ops import attention_cpu as kernels; torch.set_num_threads(2)\n"
        "shapes = (1, 1, 1, 5), (1, 1, 1, 2), (1, 1, 1, 1, 1, 2), (1, 1, 1, 1, 1)\n"
        "value, *others = map(torch.ones, shapes)\n"
        "kernels.forward(value, torch.tensor([[1, 1]]), *others)\n"
        "print(len(kernels._forward.stats.cache_hits), len(kernels._forward.stats.cache_misses))"
    )
    assert run(sys.executable, "-c", code).stdout.split() == ["1", "0"]


def test_the_triton_kernel_compiles_for_ampere_and_hopper(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_triton.py")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert len(run(sys.executable, script).stdout.splitlines()) == 12
