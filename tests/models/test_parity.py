"""Against values from the authors' release, through the commands and calls that users have."""

import json
from argparse import Namespace

import numpy as np
import pytest
import torch
from support import PARITY, prob, read, refusal, sample, voc_xml, write_voc

from prob_owod import load_model
from prob_owod.errors import InputError
from prob_owod.zoo.convert import convert_checkpoint, rename_key

PADDED = (240, 277)
COLUMNS = [*range(40), 80]  # the release's rows of the known classes and of unknown


@pytest.fixture(scope="module")
def release_file(standin, tmp_path_factory):
    path = tmp_path_factory.mktemp("release") / "t2.pth"
    torch.save(standin["checkpoint"](), path)
    return path


@pytest.fixture(scope="module")
def converted(release_file):
    prob("zoo", "convert", release_file, "--out", release_file.parent / "model")
    return release_file.parent / "model"


@pytest.fixture(scope="module")
def expected():
    return np.load(PARITY / "model_expected.npz")


@pytest.fixture(params=["cpu", "cuda"])
def model(converted, request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return load_model(converted, request.param)


def batch(model, images, targets=None):
    size = PADDED if len(images) > 1 else images[0].shape[1:]
    inputs, samples = torch.zeros(len(images), 3, *size), []
    for index, image in enumerate(images):
        height, width = image.shape[1:]
        inputs[index, :, :height, :width] = image
        target = targets[index] if targets else {"boxes_cxcywh": [], "labels": []}
        centres, sides = torch.tensor(target["boxes_cxcywh"]).reshape(-1, 4).split(2, dim=1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1) * torch.tensor([width, height] * 2)
        samples.append(sample((height, width), tuple(size), boxes, target["labels"]))
    return inputs.to(model.level_embed.device), samples


@pytest.mark.parametrize(("prefix", "count"), [("", 2), ("alone_", 1)])
def test_outputs(model, standin, expected, prefix, count):
    with torch.no_grad():
        outputs = model(*batch(model, standin["images"]()[:count]), mode="tensor")
    logits, boxes, distances = (output[-1].cpu() for output in outputs)
    np.testing.assert_allclose(logits, expected[prefix + "logits"][..., COLUMNS], rtol=0, atol=1e-4)
    np.testing.assert_allclose(boxes, expected[prefix + "boxes"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(distances, expected[prefix + "distance"], rtol=1e-4)


def test_top_100(model, standin, expected):
    with torch.no_grad():
        results = model(*batch(model, standin["images"]()), mode="predict")
    for index, result in enumerate(results):
        found = result.pred_instances.cpu().numpy()
        assert np.array(COLUMNS)[found.labels].tolist() == expected["top100_labels"][index].tolist()
        np.testing.assert_allclose(found.scores, expected["top100_scores"][index], rtol=0, atol=1e-4)
        boxes = expected["top100_boxes"][index]
        assert (np.abs(found.bboxes - boxes) <= 1e-4 * np.abs(boxes).max(1, keepdims=True)).all()
        objectness = np.exp(-1.3 * expected["distance"][index] / 256)
        assert np.abs(found.objectness[:, None] - objectness).min(1).max() < 1e-4


@pytest.mark.parametrize("name", ["two_images", "one_image_empty"])
def test_losses_gradients_and_gaussian(model, standin, name):
    case = read(PARITY / "loss_expected.json")[name]
    model.train()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
        if isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0
    losses = model(*batch(model, standin["images"](), case["targets"]), mode="loss")
    total = sum(losses.values())
    total.backward()

    for theirs, ours in {"cls": "cls", "l1": "bbox", "giou": "iou", "objectness": "obj"}.items():
        by_layer = [losses[f"{layer}loss_{ours}"].item() for layer in ("d0.", "d1.", "d2.", "d3.", "d4.", "")]
        assert by_layer == pytest.approx(case["weighted_losses_by_decoder_layer"][theirs], rel=1e-4)
    assert total.item() == pytest.approx(case["total_loss"], rel=1e-4)
    norms = {key: p.grad.double().norm().item() for key, p in model.named_parameters() if p.requires_grad}
    assert np.linalg.norm(list(norms.values())) == pytest.approx(case["gradient_norm"], rel=1e-3)
    for key, norm in case["gradient_norms"].items():
        assert norms[rename_key(key)] == pytest.approx(norm, rel=1e-3)
    gaussian, after = model.bbox_head.objectness, case["gaussian_after_step"]
    assert gaussian.mean[:8].tolist() == pytest.approx(after["mean_first_8"], rel=1e-4)
    assert gaussian.covariance[:8].tolist() == pytest.approx(after["variance_first_8"], rel=1e-4)


@pytest.mark.parametrize("protocol", ["clean", "paper"])
@pytest.mark.parametrize("index", [0, 1])
def test_metrics(shared, tmp_path, index, protocol):
    cases = read(shared / "parity/metric_cases.json")
    case = cases["cases"][index]
    xml = {
        image_id: voc_xml(
            [(o["name"], o["box"], o["difficult"]) for o in truth["objects"]],
            (truth["width"], truth["height"]),
        )
        for image_id, truth in cases["ground_truth"].items()
    }
    write_voc(tmp_path, xml, cases["image_list"], images=False)
    detections = [
        {"image_id": image_id, "category_id": name, "score": score, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image_id, name, score, x1, y1, x2, y2 in case["detections"]
    ]
    (tmp_path / "found.json").write_text(json.dumps(detections))
    previous, current = case["previous_classes"], case["current_classes"]
    classes = ["--known", ",".join(previous + current), "--previous", ",".join(previous)]
    files = ["--data", tmp_path, "--detections", tmp_path / "found.json", "--json", tmp_path / "report.json"]
    prob("eval", *files, *classes, "--protocol", protocol)
    report = read(tmp_path / "report.json")
    for key, value in case["expected"][protocol].items():
        assert report[key] == pytest.approx(value, abs=1e-5 if key == "WI" else 1e-3), key


def test_converted_model_names_its_classes(converted, shared):
    case = read(shared / "parity/metric_cases.json")["cases"][1]
    model = load_model(converted)
    assert model.dataset_meta["classes"] == (*case["previous_classes"], *case["current_classes"], "unknown")
    assert not model.training


def test_convert_refuses_a_contradiction_and_an_occupied_folder(release_file, converted, tmp_path):
    assert "task 2 of M-OWODB, not task 1" in refusal(
        "zoo", "convert", release_file, "--out", tmp_path, "--task", 1
    )
    with pytest.raises(InputError, match="M-OWODB, not S-OWODB"):
        convert_checkpoint(release_file, tmp_path, "s-owodb")
    with pytest.raises(InputError, match="already exists"):
        convert_checkpoint(release_file, converted)
    with pytest.raises(InputError, match="prob zoo convert"):
        load_model(release_file)
    assert not any(tmp_path.iterdir())


def test_convert_without_args_takes_the_users_word(standin, tmp_path):
    weights = standin["checkpoint"](1)["model"]
    torch.save({"model": weights}, tmp_path / "bare.pth")
    with pytest.raises(InputError, match="--benchmark NAME --task N"):
        convert_checkpoint(tmp_path / "bare.pth", tmp_path / "m.safetensors")
    convert_checkpoint(tmp_path / "bare.pth", tmp_path / "m.safetensors", "S-OWODB", 1)
    head = load_model(tmp_path / "m.safetensors").bbox_head
    assert head.classifier.weight.equal(weights["class_embed.0.weight"][[*range(19), 80]])
    assert head.criterion.objectness_weight == 1e-3

    del weights["transformer.level_embed"]
    args = Namespace(dataset="TOWOD", PREV_INTRODUCED_CLS=0, CUR_INTRODUCED_CLS=20)
    torch.save({"model": weights, "args": args}, tmp_path / "partial.pth")
    with pytest.raises(InputError, match="level_embed"):
        convert_checkpoint(tmp_path / "partial.pth", tmp_path / "other")
