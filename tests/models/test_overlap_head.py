"""Objectness that learns overlap, box voting and mosaics, each against an answer found another way."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import sample, tiny_model
from torchvision.ops import nms

from prob_owod.classes import TaskClasses
from prob_owod.datasets.images.batch_views import collate_mosaics
from prob_owod.models.losses.overlap import OverlapCriterion
from prob_owod.models.losses.targets import Targets
from prob_owod.models.outputs import DecoderOutputs
from prob_owod.models.proposal.head import voted
from prob_owod.ops.suppression import keeps_at_once

CRITERION = OverlapCriterion(TaskClasses((), ("a",)))
QUERY = torch.tensor([0.5, 0.5, 0.2, 0.2]).view(1, 1, 1, 4)


@pytest.fixture(scope="module")
def head():
    return tiny_model(recipe="prob-dinov2-s-voc-sam").eval().bbox_head


def fitted(label, box, confidence):
    """The objectness and the probabilities of `a` and unknown at which one query's losses are least."""
    targets = Targets.pad([torch.tensor([label])], [torch.tensor([box])], [torch.tensor([confidence])])
    logits, root = torch.zeros(1, 1, 1, 2, requires_grad=True), torch.ones(1, 1, 1, requires_grad=True)
    matches, optimizer = CRITERION.match(logits, QUERY, QUERY, targets), torch.optim.Rprop([logits, root])
    for _ in range(60):
        optimizer.zero_grad()
        sum(CRITERION.losses(logits, QUERY, targets, matches, root**2).values()).backward()
        optimizer.step()
    return [(-(root**2)).exp().item(), *logits.sigmoid().flatten().tolist()]


def test_objectness_learns_the_overlap_and_the_classifier_only_the_name():
    twice_as_high = [0.5, 0.5, 0.2, 0.4]
    assert fitted(0, twice_as_high, 1.0) == pytest.approx([0.5, 1, 0], abs=0.02)
    assert fitted(1, twice_as_high, 0.6) == pytest.approx([0.3, 0, 1], abs=0.02)


def test_background_lowers_the_objectness_and_leaves_the_unknown_column_alone():
    objectness, _, unknown = fitted(0, [0.1, 0.1, 0.1, 0.1], 1.0)
    assert objectness < 0.01 and unknown == 0.5


def test_every_score_is_objectness_times_a_probability(head):
    torch.manual_seed(0)
    queries = torch.randn(1, 1, 5, 128)
    apart = torch.tensor([[[0.1 + 0.2 * place, 0.5, 0.1, 0.1] for place in range(5)]])
    found = head.predict(DecoderOutputs(queries, [apart]))
    objectness = torch.exp(-1.3 * head.objectness.embedding(queries[0, 0]).square().mean(1))
    expected = objectness[:, None] * head.classifier(queries[0, 0]).sigmoid()
    query = (found.boxes[0, :, 0] / 0.2).long()
    torch.testing.assert_close(found.scores[0], expected[query, found.labels[0]])
    assert len(query) == expected.numel()


def test_a_voted_box_hardly_depends_on_which_near_tie_was_kept():
    boxes = torch.tensor([[[0.0, 0, 100, 100], [0, 0, 100, 113], [0, 0, 100, 250]]])
    first, second = (voted(boxes[:, :2], boxes, torch.tensor([[0.8, 0.8, 0.9]]), 0.6) @ boxes)[0]
    assert 105 < first[3] < second[3] < 108


@given(st.integers(0, 60), st.floats(0.1, 0.9), st.integers(0, 1000))
def test_nms_of_a_whole_batch_keeps_what_torchvision_keeps(count, iou, seed):
    corners, sides = torch.rand(2, 3, count, 2, generator=torch.Generator().manual_seed(seed))
    boxes = torch.cat([corners, corners + 0.3 + sides], 2)
    for image, kept in zip(boxes, keeps_at_once(boxes, iou), strict=True):
        assert kept.nonzero()[:, 0].equal(nms(image, -torch.arange(count).float(), iou))


@given(st.integers(1, 6), st.integers(1, 3), st.integers(20, 60))
def test_a_mosaic_moves_boxes_with_their_pixels(count, across, side):
    def photo(label):
        image = torch.zeros(3, 40 + 10 * label, 100, dtype=torch.uint8)
        image[:, 10:30, 20:50] = 40 * (label + 1)
        objects = sample(image.shape[1:], boxes=[20, 10, 50, 30], labels=[label])
        objects.ignored_instances = objects.gt_instances[:0]
        return {"inputs": image, "data_samples": objects}

    batch, seen = (
        collate_mosaics([photo(label) for label in range(count)], [{"scale": side, "across": across}]),
        set(),
    )
    for image, shown in zip(batch["inputs"], batch["data_samples"], strict=True):
        assert shown.img_shape == image.shape[1:] == (side * across,) * 2
        assert len(shown.gt_instances) == across**2 and not len(shown.ignored_instances)
        painted = torch.zeros_like(image[0], dtype=torch.bool)
        for box, label in zip(shown.gt_instances.bboxes, shown.gt_instances.labels.tolist(), strict=True):
            left, top, right, bottom = box.round().int().tolist()
            assert abs(int(image[0, (top + bottom) // 2, (left + right) // 2]) - 40 * (label + 1)) < 40
            painted[top - 2 : bottom + 2, left - 2 : right + 2] = True
            seen.add(label)
        assert image[0][~painted].max() < 20
    assert seen == set(range(count))
