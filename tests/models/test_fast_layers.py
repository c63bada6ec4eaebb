"""Accelerated models against MMDetection's own."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import sample, threads, tiny_model

# isort: split
from mmcv.cnn.bricks.transformer import FFN
from mmcv.ops import MultiScaleDeformableAttention
from mmdet.models import ResNet
from mmdet.registry import MODELS
from mmdet.utils import register_all_modules
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner

from prob_owod import accelerate
from prob_owod.engine.hooks.speed import CompileLayersHook
from prob_owod.models.fast.layers import DeformableAttention
from prob_owod.ops.dropout import dropout, relu_dropout_


def randomised(module):
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            if "running_var" in name:
                tensor.uniform_(0.5, 2)
            else:
                tensor.normal_(std=tensor[0].numel() ** -0.5 if tensor.dim() > 1 else 0.5)
    return module


def assert_same_when_accelerated(stock, call):
    """Outputs, every gradient, and the state afterwards."""
    results = []
    for module in (deepcopy(stock), accelerate(deepcopy(stock))):
        output = call(module)
        (output * torch.arange(output.numel()).view(output.shape).cos()).sum().backward()
        gradients = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
        scale = max(gradient.abs().max() for gradient in gradients.values())
        with torch.no_grad():
            again = call(module)
        results.append(
            (output, again, {name: g / scale for name, g in gradients.items()}, module.state_dict())
        )
    torch.testing.assert_close(*results, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("reference", [2, 4], ids=["points", "boxes"])
def test_attention(batch_first, reference):
    stock = MultiScaleDeformableAttention(32, 4, 2, 3, batch_first=batch_first, value_proj_ratio=0.625)
    stock = randomised(stock).eval()
    stock.references = torch.nn.Parameter(torch.rand(2, 5, 2, reference))
    query, value = (torch.randn(2, count, 32).transpose(0, 0 if batch_first else 1) for count in (5, 26))
    options = {
        "query_pos": torch.randn_like(query),
        "identity": torch.randn_like(query),
        "spatial_shapes": torch.tensor([[4, 5], [2, 3]]),
        "key_padding_mask": torch.rand(2, 26) < 0.3,
    }
    assert_same_when_accelerated(
        stock, lambda layer: layer(query, value=value, reference_points=layer.references, **options)
    )


@pytest.mark.parametrize(
    "options", [{}, {"act_cfg": {"type": "GELU"}}, {"num_fcs": 3}, {"add_identity": False}], ids=str
)
def test_ffn_over_several_chunks(options):
    stock, rows = randomised(FFN(16, 1024, ffn_drop=0.5, **options)).eval().double(), torch.randn(2, 1500, 16)
    assert_same_when_accelerated(stock, lambda ffn: ffn(rows.double()))


@pytest.mark.parametrize("count", [1, 2])
def test_a_large_linear_layer(count):
    stock, rows = randomised(torch.nn.Linear(128, 96)), torch.randn(900, 3, 128).transpose(0, 1)
    with threads(count):
        assert_same_when_accelerated(stock, lambda layer: layer(rows))


@pytest.mark.parametrize(
    "options",
    [
        {"frozen_stages": 1, "norm_cfg": {"type": "BN", "requires_grad": False}},
        {"style": "caffe", "dilations": (1, 2)},
        {"norm_eval": False},
        {"norm_cfg": {"type": "GN", "num_groups": 2}},
        {"deep_stem": True, "avg_down": True},
        {"conv_cfg": {"type": "ConvWS"}},
    ],
    ids=str,
)
def test_resnet(options):
    shape = {"num_stages": 2, "strides": (1, 2), "dilations": (1, 1), "out_indices": (0, 1)}
    stock, images = randomised(ResNet(50, base_channels=16, **shape | options)), torch.randn(2, 3, 37, 50)
    stock.double().train()
    assert_same_when_accelerated(stock, lambda net: torch.cat([m.flatten() for m in net(images.double())]))


@given(
    st.floats(0.05, 0.95), st.sampled_from([torch.float32, torch.bfloat16]), st.booleans(), st.integers(0, 99)
)
def test_dropout_drops_its_share_and_passes_gradients_to_the_rest(rate, dtype, with_relu, seed):
    torch.manual_seed(seed)
    source = torch.randn(200, 251).to(dtype).requires_grad_()
    result = relu_dropout_(source.clone(), rate) if with_relu else dropout(source, rate)
    alive, kept = source > 0 if with_relu else source != 0, result != 0
    assert (kept.sum() / alive.sum()).item() == pytest.approx(1 - rate, abs=0.02)
    assert abs((kept[:, 1:] & kept[:, :-1]).float().mean() - kept.float().mean() ** 2) < 0.02
    torch.testing.assert_close(result, source * (kept & alive) / (1 - rate))
    upstream = torch.randn(251, 200).to(dtype).T
    torch.testing.assert_close(torch.autograd.grad(result, source, upstream)[0], upstream * kept / (1 - rate))


def test_dropout_follows_the_seed_and_not_the_threads():
    masks = []
    for count in (1, 3):
        torch.manual_seed(0)
        with threads(count):
            masks.append([dropout(torch.ones(1000), 0.5) for _ in range(2)])
    torch.testing.assert_close(*masks)
    assert 400 < (masks[0][0] != masks[0][1]).sum() < 600


def test_the_detector_has_no_stock_attention_and_keeps_its_initialisation():
    layers = [
        module for module in tiny_model().modules() if isinstance(module, MultiScaleDeformableAttention)
    ]
    assert [type(layer) for layer in layers] == [DeformableAttention] * 3
    assert not any(layer.sampling_offsets.weight.any() for layer in layers)


def small_dino():
    import mmdet

    register_all_modules()
    config = Config.fromfile(f"{mmdet.__path__[0]}/.mim/configs/dino/dino-4scale_r50_8xb2-12e_coco.py")
    config.merge_from_dict(
        {
            "model.backbone": {"init_cfg": None, "base_channels": 16, "zero_init_residual": False},
            "model.neck.in_channels": [128, 256, 512],
            "model.num_queries": 20,
            "model.encoder.num_layers": 1,
            "model.decoder.num_layers": 2,
            "model.test_cfg.max_per_img": 10,
        }
    )
    return config


def padded_batch():
    torch.manual_seed(1)
    samples = [sample(size, (64, 96), [[4, 8, 40, 50]], [1]) for size in ((64, 96), (56, 70))]
    return torch.randn(2, 3, 64, 96), samples


@pytest.fixture
def in_float64():
    """In float32, rounding now and then tips a ReLU, and its whole gradient with it."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_mmdetections_dino_gives_the_same_losses_gradients_and_boxes(in_float64):
    torch.manual_seed(0)
    dino = MODELS.build(small_dino().model)
    dino.init_weights()
    for name, module in dino.double().named_modules():
        if isinstance(module, torch.nn.Linear):  # DINO makes some of its inputs in float32
            module.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
        if name.endswith("sampling_offsets"):  # off the pixels' centres, where the gradient has a kink
            torch.nn.init.normal_(module.weight, std=0.02)

    def run(model, mode):
        images, samples = padded_batch()
        for item in samples:
            item.gt_instances.bboxes = item.gt_instances.bboxes.double()
        return model(images, samples, mode=mode)

    assert_same_when_accelerated(dino, lambda model: torch.hstack(list(run(model, "loss").values())))
    with torch.no_grad():
        stock, ours = (run(model.eval(), "predict")[1] for model in (dino, accelerate(deepcopy(dino))))
    torch.testing.assert_close(ours.pred_instances.bboxes, stock.pred_instances.bboxes, atol=1e-3, rtol=0)


def test_the_hook_trains_dino_without_mmcvs_operator(scenes, tmp_path, monkeypatch):
    monkeypatch.delattr("mmcv.ops.multi_scale_deform_attn.multi_scale_deformable_attn_pytorch")
    config = small_dino()
    pipeline = [{"type": name} for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]
    dataset = {"type": "OWODDataset", "tasks": [["disc"]], "data_root": str(scenes), "split": "train"}
    runner = Runner(
        config.model,
        str(tmp_path),
        {"dataset": {**dataset, "pipeline": pipeline}, "sampler": {"type": "DefaultSampler"}},
        train_cfg={"by_epoch": False, "max_iters": 2},
        optim_wrapper=config.optim_wrapper,
        custom_hooks=[{"type": "AccelerateHook"}],
        default_hooks={"checkpoint": None},
        default_scope="mmdet",
    )
    offsets = runner.train().decoder.layers[0].cross_attn.sampling_offsets.weight
    assert 0 < offsets.abs().max() < 1e-3  # started from zero, and trained


def test_compiled_layers_take_any_size_in_one_graph():
    plain = tiny_model()
    compiled, graphs = deepcopy(plain), []
    torch.compiler.reset()

    def backend(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    CompileLayersHook(backend=backend, fullgraph=True).compile_layers(compiled)
    counts = []
    for size in ((72, 104), (88, 120)):
        batch = torch.randn(3, 3, *size), [sample((60, 70), size, [[4, 8, 40, 50]], [1])] * 3
        torch.testing.assert_close(compiled(*batch, mode="loss"), plain(*batch, mode="loss"))
        counts.append(len(graphs))
    assert counts[0] == counts[1] >= 2
    assert all("prob_owod.deformable_attention" in graph.code for graph in graphs)
    assert compiled.state_dict().keys() == plain.state_dict().keys()


def test_the_bfloat16_variant_is_near_float32():
    losses = [
        sum(tiny_model(**{"model.precision": p})(*padded_batch(), mode="loss").values())
        for p in ("float32", "bfloat16")
    ]
    assert losses[1].dtype == torch.float32 and losses[1] != losses[0]
    torch.testing.assert_close(*losses, atol=0, rtol=0.05)


def test_fused_adamw_takes_over_from_adamw_and_steps_as_it_does(monkeypatch):
    register_all_modules()

    def wrapper(model, kind):
        groups = {"custom_keys": {"0.": {"lr_mult": 0.1}, "bias": {"decay_mult": 0}}}
        optimizer = {"type": kind, "lr": 0.1, "weight_decay": 0.3}
        return build_optim_wrapper(model, {"optimizer": optimizer, "paramwise_cfg": groups})

    def train(model, optimizer):
        for _ in range(3):
            optimizer.update_params(model(torch.ones(2, 4)).square().sum())

    model = randomised(torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(5))))
    train(model, plain := wrapper(model, "AdamW"))
    fused = wrapper(twin := deepcopy(model), "FusedAdamW")
    fused.load_state_dict(deepcopy(plain.state_dict()))
    kernel, calls = torch._fused_adamw_, []
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *args, **kw: calls.append(kernel(*args, **kw)))
    train(model, plain)
    train(twin, fused)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
    assert len(calls) == 3 * 3 and len(fused.optimizer.param_groups) == 10
