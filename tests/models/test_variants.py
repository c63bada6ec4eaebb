"""Box refinement, two stages and DINO; MMDetection's losses and assigner beside the built-in ones."""

import pytest
import torch
from mmdet.models import DINOHead
from support import sample, tiny_model

from prob_owod.errors import InputError
from prob_owod.models.losses.matching import denoising_matches
from prob_owod.models.losses.targets import Targets
from prob_owod.zoo.export import export_onnx

SIZE = (64, 80)
TWO_STAGES = {"model.with_box_refine": True, "model.as_two_stage": True}
VARIANTS = {
    "paper": {},
    "refined": {"model.with_box_refine": True},
    "proposals": {"model.as_two_stage": True},
    "both": TWO_STAGES,
    "dino": {"model.type": "PROBDINO", "model.dn_cfg.group_cfg.num_dn_queries": 10},
}
COSTS = [
    {"type": "FocalLossCost", "weight": 2},
    {"type": "BBoxL1Cost", "weight": 5, "box_format": "xywh"},
    {"type": "IoUCost", "iou_mode": "giou", "weight": 2},
]
GENERAL = {
    "model.bbox_head.loss_cls": {"type": "FocalLoss", "loss_weight": 2},
    "model.bbox_head.loss_bbox": {"type": "L1Loss", "loss_weight": 5},
    "model.bbox_head.loss_iou": {"type": "GIoULoss", "loss_weight": 2},
    "model.train_cfg.assigner": {"type": "HungarianAssigner", "match_costs": COSTS},
}


def batch(counts, sizes=(SIZE, (48, 60)), padded=SIZE):
    generator = torch.Generator().manual_seed(0)
    corners = [torch.rand(count, 2, generator=generator) * 30 for count in counts]
    samples = [
        sample(size, padded, torch.cat([start, start * 1.1 + 12], 1), torch.arange(len(start)) % 2)
        for size, start in zip(sizes, corners, strict=True)
    ]
    return torch.randn(len(counts), 3, *padded, generator=generator), samples


def losses_and_gradients(model, given):
    torch.manual_seed(0)
    losses = model(*given, mode="loss")
    sum(losses.values()).backward()
    return losses, {name: weights.grad for name, weights in model.named_parameters()}


def shaken(model):
    """Untrained regressors give many queries equal boxes, among which a matching is arbitrary."""
    torch.manual_seed(1)
    for weights in model.bbox_head.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    return model


@pytest.mark.parametrize("counts", [(0, 0), (0, 3), (40, 1)])
@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "paper"])
def test_any_batch_gives_every_parameter_a_finite_gradient(variant, counts):
    losses, gradients = losses_and_gradients(tiny_model(**VARIANTS[variant]), batch(counts))
    assert ("enc.loss_cls" in losses, "dn.d0.loss_iou" in losses) == (variant != "refined", variant == "dino")
    assert [name for name, item in gradients.items() if item is None or not item.isfinite().all()] == []


@pytest.mark.parametrize("variant", ["refined", "both"])
def test_each_layers_box_is_the_next_layers_reference(variant):
    model, (inputs, samples) = shaken(tiny_model(**VARIANTS[variant])).eval(), batch((1, 1))
    done = model.forward_pass(model.backbone_features(inputs), samples)
    torch.testing.assert_close(done.outputs.boxes[0], done.decoded.references[1])
    torch.testing.assert_close(model.bbox_head(done.decoded.last_layer()).boxes[0], done.outputs.boxes[-1])


@pytest.mark.parametrize("counts", [(5, 2), (0, 3), (0, 0)])
@pytest.mark.parametrize("variant", ["paper", "dino"])
def test_the_batched_path_agrees_with_mmdetections_losses_and_assigner(variant, counts):
    fast, general = (
        losses_and_gradients(shaken(tiny_model(**VARIANTS[variant], **parts)), batch(counts))
        for parts in ({}, GENERAL)
    )
    torch.testing.assert_close(general, fast, rtol=1e-3, atol=1e-4)


def test_the_one_to_many_losses_agree_with_mmdetections():
    parts = {
        "model.bbox_head.loss_cls": {"type": "QualityFocalLoss", "loss_weight": 2},
        "model.bbox_head.loss_bbox": {"type": "L1Loss", "loss_weight": 2},
        "model.bbox_head.loss_iou": {"type": "GIoULoss", "loss_weight": 2},
    }
    given, options = (
        batch((5, 2), [(56, 56)] * 2, (56, 56)),
        {"recipe": "prob-dinov2-s-voc", "model.precision": "float32"},
    )
    fast, general = (
        losses_and_gradients(shaken(tiny_model(**options, **more)), given) for more in ({}, parts)
    )
    torch.testing.assert_close(general, fast, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("variant", "rising"), [("paper", [False, True, True]), ("both", [False, False, True])]
)
def test_with_two_stages_a_duplicate_of_a_labelled_object_is_no_positive_for_unknown(variant, rising):
    criterion, logits = (
        tiny_model(**VARIANTS[variant]).bbox_head.criterion,
        torch.zeros(1, 1, 3, 3, requires_grad=True),
    )
    boxes = torch.tensor([[0.3, 0.3, 0.2, 0.2], [0.32, 0.3, 0.2, 0.2], [0.7, 0.7, 0.2, 0.2]])
    given = logits, boxes[None, None], Targets.pad([torch.tensor([0])], [boxes[:1]])
    criterion.losses(*given, criterion.match(*given))["loss_cls"].backward()
    assert (logits.grad[0, 0, :, -1] < 0).tolist() == rising


@pytest.mark.parametrize(("variant", "each"), [("proposals", 3), ("both", 1), ("dino", 1)])
def test_an_object_trains_several_proposals_only_without_refinement(variant, each):
    model, (inputs, samples) = tiny_model(**VARIANTS[variant]), batch((2, 5))
    seen = []
    model.bbox_head.proposal_classifier.register_forward_hook(lambda *given: seen.append(given[2]))
    loss = model(inputs, samples, mode="loss")["enc.loss_cls"]
    rising = torch.autograd.grad(loss, seen)[0] < 0
    assert rising.sum((1, 2)).tolist() == [2 * each, 5 * each]


def test_a_number_of_proposals_is_refused_with_one_stage():
    with pytest.raises(InputError, match="no effect without"):
        tiny_model(**{"model.bbox_head.proposals_per_object": 2})


def test_a_softmax_loss_is_refused():
    with pytest.raises(InputError, match="use_sigmoid=True"):
        tiny_model(**{"model.bbox_head.loss_cls": {"type": "CrossEntropyLoss"}})


def test_denoising_trains_the_queries_that_dinos_own_head_trains():
    model, (inputs, samples) = tiny_model(**VARIANTS["dino"]), batch((3, 2))
    denoising = model.forward_pass(model.backbone_features(inputs), samples).decoded.denoising
    targets = model.bbox_head.targets([item.gt_instances for item in samples], samples)
    matches = denoising_matches(targets, 1, denoising.groups)
    noise = {"num_denoising_groups": denoising.groups, "num_denoising_queries": denoising.queries.shape[2]}
    for index, item in enumerate(samples):
        _, _, boxes, _, queries, _ = DINOHead._get_dn_targets_single(
            model.bbox_head, item.gt_instances, item.metainfo, noise
        )
        own = matches.image == index
        assert matches.query[own].tolist() == queries.tolist()
        torch.testing.assert_close(matches.of_targets(targets.boxes)[own], boxes[queries])


def test_denoising_queries_do_not_move_the_gaussian():
    means = []
    for counts in ((4, 4), (0, 0)):
        model = tiny_model(**VARIANTS["dino"])
        model(batch((0, 0))[0], batch(counts)[1], mode="loss")
        means.append(model.bbox_head.objectness.mean)
    torch.testing.assert_close(*means)


def test_dinos_label_embedding_grows_by_name():
    old, new = (tiny_model(classes, **VARIANTS["dino"]) for classes in (["a", "b"], ["b", "c", "a"]))
    new.load_state_dict(new.grown_state(old.state_dict()))
    before, after = (model.dn_query_generator.label_embedding.weight for model in (old, new))
    assert after[[2, 0, 3]].equal(before)


def test_an_image_with_fewer_cells_than_queries_is_refused():
    with pytest.raises(InputError, match="give 20 proposals"):
        tiny_model(**TWO_STAGES)(torch.zeros(2, 3, 32, 32))


def test_two_stages_are_refused_for_export(tmp_path):
    with pytest.raises(InputError, match="cannot be exported"):
        export_onnx(tiny_model(**VARIANTS["dino"]), tmp_path / "model.onnx")
