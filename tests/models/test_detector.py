import math

import pytest
import torch
from mmengine.structures import InstanceData
from support import sample, tiny_model

from prob_owod.classes import TaskClasses
from prob_owod.errors import InputError
from prob_owod.models.losses.set_loss import SetCriterion
from prob_owod.models.losses.targets import Targets

SIZE = (64, 80)


def with_boxes(count):
    corners = torch.rand(count, 2) * 40
    return sample(SIZE, boxes=torch.cat([corners, corners + 15], 1), labels=torch.arange(count) % 2)


@pytest.mark.parametrize("gaussian", ["diagonal", "full", "identity"])
@pytest.mark.parametrize("counts", [(0, 0), (0, 3), (50, 1)])  # there are 36 queries
def test_any_batch_has_a_finite_loss_that_reaches_every_parameter(gaussian, counts):
    model = tiny_model(**{"model.bbox_head.objectness.gaussian": gaussian})
    total = sum(model(torch.randn(2, 3, *SIZE), list(map(with_boxes, counts)), mode="loss").values())
    total.backward()
    assert total.isfinite()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_the_same_losses_in_float32(dtype):
    model, inputs, samples = tiny_model(), torch.randn(2, 3, *SIZE), [with_boxes(2), with_boxes(0)]
    with torch.autocast("cpu", dtype):
        losses = model(inputs, samples, mode="loss")
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    assert sum(losses.values()).item() == pytest.approx(
        sum(model(inputs, samples, mode="loss").values()).item(), rel=0.1
    )


def test_objectness_loss_has_a_floor():
    box = torch.tensor([[0.5, 0.5, 0.2, 0.2]])
    given = (torch.zeros(1, 1, 1, 2), box[None, None], Targets.pad([torch.tensor([0])], [box]))
    criterion = SetCriterion(TaskClasses((), ("a",)))
    losses = criterion.losses(*given, criterion.match(*given), distances=torch.zeros(1, 1, 1))
    assert losses["loss_obj"].item() == pytest.approx(0.0216, abs=1e-4)


def test_boxes_come_back_in_the_original_pixels():
    model, inputs = tiny_model().eval(), torch.randn(1, 3, *SIZE)
    shrunk = sample(SIZE)
    shrunk.set_metainfo({"scale_factor": (0.5, 0.25)})
    plain, rescaled = (
        model(inputs, [item], mode="predict")[0].pred_instances for item in (sample(SIZE), shrunk)
    )
    torch.testing.assert_close(rescaled.bboxes, plain.bboxes * torch.tensor([2, 4, 2, 4]))
    assert len(plain) == 100


def test_each_object_gets_the_objectness_of_its_own_query():
    model, inputs = tiny_model().eval(), torch.randn(1, 3, *SIZE)
    model.bbox_head.classifier.weight.data.zero_()  # so that boxes alone decide the matching
    outputs = model(inputs, [sample(SIZE)], mode="tensor")
    queries = [30, 2, 17]  # not in the matcher's order
    centres, sides = outputs.boxes[-1, 0, queries].detach().split(2, dim=1)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1) * torch.tensor([80, 64] * 2)
    (scores,) = model.score_objects(
        inputs, [sample(SIZE)], [InstanceData(bboxes=boxes, labels=torch.zeros(3))]
    )
    expected = [math.exp(-1.3 * distance / 64) for distance in outputs.distances[-1, 0, queries].tolist()]
    scores = scores[scores.rows.argsort()]
    assert scores.objectness.tolist() == pytest.approx(expected, rel=1e-5)
    torch.testing.assert_close(
        model.bbox_head.objectness(scores.embeddings), outputs.distances[-1, 0, queries]
    )


def test_classifier_grows_by_name():
    old, new = tiny_model(["a", "b"]).eval(), tiny_model(["b", "c", "a"], seed=1).eval()
    new.load_state_dict(new.grown_state(old.state_dict()))
    inputs = torch.randn(1, 3, *SIZE)
    before, after = (model(inputs, [sample(SIZE)], mode="tensor") for model in (old, new))
    torch.testing.assert_close(after.logits[..., [2, 0, 3]], before.logits)
    torch.testing.assert_close(after.distances, before.distances)
    assert after.logits[..., 1].sigmoid().max() < 0.2


def test_a_new_class_does_not_inherit_a_row_under_the_same_seed():
    old, new = tiny_model(["a", "b"]), tiny_model(["a", "b", "c", "d"])
    rows = torch.nn.functional.normalize(new.grown_state(old.state_dict())["bbox_head.classifier.weight"])
    assert (rows @ rows.T).fill_diagonal_(0).abs().max() < 0.6


@pytest.mark.parametrize("classes", [["b", "a"], ["a", "c"], ["a"], ["a", "b", "c"]])
def test_weights_of_other_classes_are_refused(classes):
    with pytest.raises(InputError, match=r"checkpoint's classes are \['a', 'b'\]"):
        tiny_model(classes).load_state_dict(tiny_model().state_dict(), strict=False)


def test_growing_never_drops_a_class():
    model = tiny_model(["a", "c", "d"])
    with pytest.raises(InputError, match="checkpoint's classes"):
        model.load_state_dict(model.grown_state(tiny_model().state_dict()))


@pytest.mark.parametrize(
    "change", [{"model.num_queries": 20}, {"model.bbox_head.objectness.gaussian": "identity"}]
)
def test_weights_of_another_architecture_are_refused(change):
    with pytest.raises(InputError, match="another architecture"):
        tiny_model(**change).load_state_dict(tiny_model().state_dict(), strict=False)
