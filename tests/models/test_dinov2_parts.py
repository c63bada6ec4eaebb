"""The parts of the model on a frozen transformer, each against an answer found another way."""

from unittest import mock

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from safetensors.torch import save_file
from support import sample, tiny_model
from torchvision.ops import box_iou

from prob_owod.classes import TaskClasses
from prob_owod.datasets.images.batch_views import collate_one_view
from prob_owod.errors import InputError
from prob_owod.models.losses.one_to_many import OneToManyCriterion
from prob_owod.models.losses.targets import Targets
from prob_owod.models.proposal.frozen_vit import FrozenViT
from prob_owod.models.proposal.neck import local_affinity

ONE_CLASS = OneToManyCriterion(TaskClasses((), ("a",)))


@pytest.fixture(scope="module")
def model():
    return tiny_model(recipe="prob-dinov2-s-voc")


def test_the_backbone_gives_timms_features_in_both_precisions(model):
    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 6, 6), (70, 98), mode="bicubic")
    stock = timm.create_model("vit_small_patch14_reg4_dinov2.lvd142m", pretrained=True, dynamic_img_size=True)
    expected = stock.eval().forward_features(images)[:, 5:].mT.unflatten(2, (5, 7))
    torch.testing.assert_close(model.backbone(images)[-1], expected, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu"):
        assert torch.cosine_similarity(model.backbone(images)[-1].float(), expected).mean() > 0.995


@pytest.mark.parametrize("architecture", ["vit_dwee_patch16_reg1_gap_256", "vit_pwee_patch16_reg1_gap_256"])
def test_timms_other_kinds_of_attention_keep_their_own_results(architecture, tmp_path):
    if not timm.is_model(architecture):
        pytest.skip("this version of timm lacks it")
    torch.manual_seed(0)
    stock = timm.create_model(architecture, dynamic_img_size=True, num_classes=0).eval()
    save_file(stock.state_dict(), tmp_path / "weights")
    with mock.patch(
        "prob_owod.models.proposal.frozen_vit.download_weights", return_value=tmp_path / "weights"
    ):
        backbone = FrozenViT(architecture, f"hf://a/b@{'0' * 40}", [3])
    images = torch.randn(1, 3, 32, 48)
    with torch.autocast("cpu"), torch.no_grad():
        (expected,) = stock.forward_intermediates(images, [3], norm=True, intermediates_only=True)
        assert backbone(images)[0].equal(expected.bfloat16())


def test_a_crowded_image_has_the_same_losses_in_chunks():
    torch.manual_seed(0)
    model, images = tiny_model(recipe="prob-dinov2-s-voc").eval(), torch.randn(2, 3, 112, 112)
    corners = 70 * torch.rand(9, 2)
    boxes = torch.cat([corners, corners + 40], 1)
    samples = [sample((112, 112), boxes=boxes[:count], labels=torch.arange(count) % 3) for count in (9, 4)]
    for item in samples:
        item.ignored_instances = item.gt_instances[:3]
    whole = model(images, samples, mode="loss")
    with mock.patch("prob_owod.models.losses.one_to_many._OBJECTS_AT_A_TIME", 2):
        torch.testing.assert_close(model(images, samples, mode="loss"), whole, rtol=0, atol=0)


def test_the_backbone_is_neither_trained_nor_stored_but_follows_the_model():
    model = tiny_model(recipe="prob-dinov2-s-voc").train().double()
    assert not [key for key in model.state_dict() if key.startswith("backbone")]
    assert model.has_frozen_backbone() and not model.backbone.transformer.training
    assert model.backbone(torch.zeros(1, 3, 30, 40).double())[0].shape == (1, 384, 3, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "local-dir:."}, "no VisionTransformer"),
        ({"architecture": "vit_tiny_patch16_224"}, "does not hold"),
        ({"weights": "hf://timm/vit_small_patch14_reg4_dinov2.lvd142m@main"}, "COMMIT"),
        ({"weights": "model.safetensors"}, "COMMIT"),
    ],
)
def test_the_backbone_takes_only_pinned_weights_that_fit(model, changes, message):
    settings = {key: getattr(model.backbone, key) for key in ("architecture", "weights", "out_indices")}
    with pytest.raises(InputError, match=message):
        FrozenViT(**{**settings, **changes})


@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 3, 7]))
def test_affinity_is_the_cosine_with_each_neighbour(rows, columns, window):
    features = torch.randn(2, 4, rows, columns, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(2, rows, columns, window, window)
    for y, x, dy, dx in np.ndindex(rows, columns, window, window):
        other_y, other_x = y + dy - window // 2, x + dx - window // 2
        if 0 <= other_y < rows and 0 <= other_x < columns:
            expected[:, y, x, dy, dx] = torch.cosine_similarity(
                features[..., y, x], features[..., other_y, other_x]
            )
    for band in (512, 5):
        with mock.patch("prob_owod.models.proposal.neck._BAND", band):
            torch.testing.assert_close(local_affinity(features, window), expected.flatten(3))


@given(st.floats(0.3, 1.5), st.booleans())
def test_a_view_moves_boxes_with_their_pixels(zoom, flip):
    image = torch.zeros(3, 60, 100, dtype=torch.uint8)
    image[:, 10:30, 20:50] = 255
    packed = {"inputs": image, "data_samples": sample((60, 100), boxes=[20, 10, 50, 30], labels=[0])}
    batch = collate_one_view([packed], [{"zoom": zoom, "flip": flip}])
    (image,), (shown,) = batch["inputs"], batch["data_samples"]
    ys, xs = torch.where(image[0] > 127)
    painted = torch.tensor([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]).float()
    torch.testing.assert_close(shown.gt_instances.bboxes, painted, atol=0.6, rtol=0)
    assert shown.img_shape == image.shape[1:]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=3), st.integers(1, 12), st.integers(0, 1000))
def test_a_query_takes_one_object_and_an_object_at_most_its_share(counts, queries, seed):
    torch.manual_seed(seed)
    targets = Targets.pad([torch.randint(3, (n,)) for n in counts], [torch.rand(n, 4) for n in counts])
    logits, boxes = torch.randn(2, len(counts), queries, 3), torch.rand(2, len(counts), queries, 4)
    matches = OneToManyCriterion(TaskClasses((), ("a", "b")), matches_per_object=3).match(
        logits, boxes, boxes, targets
    )
    rows = torch.stack(matches, dim=1).tolist()
    assert len({(layer, image, query) for layer, image, query, _ in rows}) == len(rows)
    owners = [(layer, image, target) for layer, image, _, target in rows]
    assert all(owners.count(owner) <= 3 for owner in owners)
    for layer, image, query, target in rows:
        assert target < counts[image]
        pair = bbox_cxcywh_to_xyxy(torch.stack([boxes[layer, image, query], targets.boxes[image, target]]))
        assert box_iou(pair, pair)[0, 1] > 0


def test_a_known_object_wins_a_query_from_a_closer_unknown_one():
    query = torch.tensor([0.5, 0.5, 0.2, 0.2]).view(1, 1, 1, 4)
    targets = Targets.pad(
        [torch.tensor([1, 0])], [torch.tensor([[0.5, 0.5, 0.2, 0.2], [0.5, 0.5, 0.2, 0.4]])]
    )
    assert ONE_CLASS.match(torch.zeros(1, 1, 1, 2), query, query, targets).target.tolist() == [1]


def test_the_class_loss_is_least_at_iou_times_confidence():
    query = torch.tensor([0.5, 0.5, 0.2, 0.2]).view(1, 1, 1, 4)
    targets = Targets.pad([torch.tensor([1])], [torch.tensor([[0.5, 0.5, 0.2, 0.4]])], [torch.tensor([0.6])])
    matches = ONE_CLASS.match(torch.zeros(1, 1, 1, 2), query, query, targets)
    chances = torch.linspace(0.05, 0.95, 19)
    losses = [
        ONE_CLASS.losses(torch.tensor([[[[-20, p.logit()]]]]), query, targets, matches)["loss_cls"]
        for p in chances
    ]
    assert chances[torch.cat(losses).argmin()] == pytest.approx(0.5 * 0.6)


@pytest.mark.parametrize("count", [0, 150])
def test_every_parameter_has_a_finite_gradient_with_no_boxes_or_very_many(model, count):
    corners = torch.rand(count, 2, generator=torch.Generator().manual_seed(0)) * 40
    samples = [sample((56, 56), boxes=torch.cat([corners, corners + 9], 1), labels=[0] * count)] * 2
    model.train().zero_grad()
    sum(model(torch.randn(2, 3, 56, 56), samples, mode="loss").values()).backward()
    assert all(item.grad is not None and item.grad.isfinite().all() for item in model.parameters())


def test_padded_images_are_refused(model):
    with pytest.raises(InputError, match="no padded images"):
        model.eval()(torch.zeros(1, 3, 56, 56), [sample((42, 56), padded=(56, 56))], mode="predict")
