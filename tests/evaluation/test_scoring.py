import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import detections

from prob_owod.classes import TaskClasses
from prob_owod.datasets.formats.coco_writing import writing_coco
from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.errors import InputError
from prob_owod.evaluation.scoring import _round, evaluate
from prob_owod.evaluation.table import format_table

CLASSES = TaskClasses(("a",), ("b",))
BOX, ELSEWHERE = (10, 10, 30, 30), (60, 60, 80, 80)
seeds = st.integers(0, 10_000)


def score(objects, found, repeats=1, **options):
    """One image, with detections as (name, score, box)."""
    image = ImageRecord("1", Path(), 100, 100, tuple(LabelledObject(*item) for item in objects), repeats)
    labels = np.array(CLASSES.labels(name for name, _, _ in found), int)
    boxes, scores = np.array([box for *_, box in found]).reshape(-1, 4), np.array([item[1] for item in found])
    return evaluate([image], detections((labels, boxes, scores)), CLASSES, **options)


def random_case(seed, score_levels=None):
    rng = np.random.default_rng(seed)
    images, found = [], []
    for index in range(6):
        corners = rng.integers(0, 40, (rng.integers(1, 7), 2))
        boxes = np.hstack([corners, corners + rng.integers(15, 30, corners.shape)]).astype(float)
        labels = rng.integers(0, 3, len(boxes))
        objects = (
            LabelledObject("abc"[label], tuple(box), rng.random() < 0.2)
            for label, box in zip(labels, boxes, strict=True)
        )
        images.append(ImageRecord(f"{index}", Path(), 100, 100, tuple(objects), int(rng.integers(1, 3))))
        near = rng.integers(len(boxes), size=15)
        guesses = np.where(rng.random(15) < 0.7, labels[near], rng.integers(0, 3, 15))
        scores = rng.integers(score_levels, size=15) / score_levels if score_levels else rng.random(15)
        found.append((guesses, boxes[near] + rng.normal(0, 3, (15, 4)), scores))
    return images, found


@given(seeds, st.sampled_from(["all-point", "11-point"]))
def test_ap_agrees_with_mmdetections_voc_evaluation(seed, rule):
    images, found = random_case(seed)
    report = evaluate(images, detections(*found), CLASSES, ap=rule)

    def truth(image, difficult):
        objects = [item for item in image.objects if item.difficult == difficult]
        return np.array([item.box for item in objects]).reshape(-1, 4), np.array(
            CLASSES.labels(item.name for item in objects)
        )

    keys = ("bboxes", "labels", "bboxes_ignore", "labels_ignore")
    annotations = [
        dict(zip(keys, (*truth(image, False), *truth(image, True)), strict=True)) for image in images
    ]
    results = [
        [np.c_[boxes, scores][labels == label] for label in range(3)] for labels, boxes, scores in found
    ]
    mode = "11points" if rule == "11-point" else "area"
    _, by_class = eval_map(results, annotations, iou_thr=0.5000001, eval_mode=mode, logger="silent", nproc=1)
    ours = [report["AP_by_class"].get("a"), report["AP_by_class"].get("b"), report["unknown_AP"]]
    assert ours == pytest.approx([100 * c["ap"] if c["num_gts"] else None for c in by_class], abs=1e-3)


@given(seeds, st.sampled_from(["clean", "paper"]))
def test_order_never_matters_even_with_equal_scores(seed, protocol):
    images, found = random_case(seed, score_levels=3)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(images))
    shuffled = detections(*(found[index] for index in order))
    shuffled = shuffled.take(rng.permutation(len(shuffled.scores)))
    expected = evaluate(images, detections(*found), CLASSES, protocol)
    assert evaluate([images[index] for index in order], shuffled, CLASSES, protocol) == expected


def test_iou_of_exactly_one_half_is_no_hit():
    assert score([("a", BOX)], [("a", 1, (10, 10, 30, 20))])["known_mAP"] == 0
    assert score([("a", BOX)], [("a", 1, (10, 10, 30, 20.1))])["known_mAP"] == 100


def test_crowds_are_ignored_regions_when_clean_and_objects_in_the_paper():
    objects = [("a", BOX), ("a", (50, 50, 100, 100), False, True), ("c", (0, 50, 40, 100), False, True)]
    found = [("a", 0.9, ELSEWHERE), ("a", 0.8, BOX), ("b", 0.7, (0, 50, 40, 100))]
    clean, paper = score(objects, found), score(objects, found, protocol="paper")
    assert (clean["AP_by_class"]["a"], clean["A_OSE"], clean["unknown_recall"]) == (100, 0, None)
    assert (paper["AP_by_class"]["a"], paper["A_OSE"], paper["unknown_recall"]) == (
        pytest.approx(300 / 11),
        1,
        0,
    )
    assert score(objects, [("a", 0.9, (40, 60, 60, 80)), ("a", 0.8, BOX)])["known_mAP"] == 50  # half inside


def test_a_repeated_image_counts_again_only_in_the_paper():
    case = ([("c", BOX)], [("unknown", 0.9, BOX), ("a", 0.5, BOX)])
    clean, paper = score(*case, repeats=2), score(*case, repeats=2, protocol="paper")
    assert (clean["unknown_recall"], clean["A_OSE"], clean["images"]) == (100, 1, 1)
    assert (paper["unknown_recall"], paper["A_OSE"], paper["images"]) == (50, 2, 2)


@pytest.mark.parametrize(
    ("name", "better", "recalls"),
    [("unknown", 9, (100, 100)), ("unknown", 10, (100, 0)), ("a", 99, (100, 100)), ("a", 100, (0, 0))],
)
def test_unknown_recall_counts_the_best_100_boxes_and_the_best_10_unknown(name, better, recalls):
    report = score([("c", BOX)], [*[(name, 0.9, ELSEWHERE)] * better, ("unknown", 0.5, BOX)])
    assert (report["unknown_recall"], report["unknown_recall_at_10"]) == recalls


def test_the_paper_protocol_rounds_as_printing_does():
    # 0.1235 prints as 0.123, which ties, and the tie goes to the box on the left.
    assert (
        score([("a", BOX)], [("a", 0.1235, ELSEWHERE), ("a", 0.123, BOX)], protocol="paper")["known_mAP"]
        == 100
    )


@given(st.lists(st.integers(-(10**7), 10**7)), st.sampled_from([1, 3]))
def test_rounding_is_pythons_even_on_halves(integers, decimals):
    values = [(10 * number + 5) / 10 ** (decimals + 1) for number in integers] + [n / 7 for n in integers]
    assert _round(np.array(values), decimals).tolist() == [round(value, decimals) for value in values]


def test_a_class_without_ground_truth_is_left_out_and_named():
    report = score([("a", BOX)], [("a", 1, BOX), ("b", 1, BOX)])
    assert (report["known_mAP"], report["previous_mAP"], report["current_mAP"]) == (100, 100, None)
    assert format_table({"": report}).endswith("no ground truth: b")


def test_no_detections_score_zero():
    report = score([("a", BOX), ("c", BOX)], [])
    assert [report[key] for key in ("known_mAP", "unknown_recall", "unknown_AP", "A_OSE", "WI")] == [0] * 5


def test_the_paper_protocol_has_one_ap_rule():
    with pytest.raises(InputError, match="11-point"):
        score([], [], protocol="paper", ap="all-point")


@given(seeds)
def test_cocos_metrics_agree_with_pycocotools_on_files(tmp_path_factory, seed):
    images, found = random_case(seed)
    folder, grow = tmp_path_factory.mktemp("coco"), 3  # so that there are objects of several sizes
    images = [image.resized(folder / image.id, 100 * grow, 100 * grow) for image in images]
    images = [
        replace(
            image,
            id=index,
            objects=[item._replace(difficult=False, crowd=item.difficult) for item in image.objects],
        )
        for index, image in enumerate(images)
    ]
    with writing_coco(folder / "truth.json", CLASSES.names, {}) as coco:
        for image in images:
            coco.add_image(image.id, "", image.width, image.height)
            for item in image.objects:
                coco.add_box(*CLASSES.labels([item.name]), item.box, item.crowd)
    found = detections(*((labels, grow * boxes, scores) for labels, boxes, scores in found))
    results = np.c_[
        found.images,
        found.boxes[:, :2],
        found.boxes[:, 2:] - found.boxes[:, :2],
        found.scores,
        found.labels + 1,
    ]
    report, truth = evaluate(images, found, CLASSES, coco=True), COCO(folder / "truth.json")
    for group, categories in (("known", [1, 2]), ("unknown", [3])):
        evaluator = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluator.params.catIds = categories
        evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
        expected = [
            None if value < 0 else 100 * value for value in evaluator.stats[[0, 3, 4, 5, 8, 9, 10, 11]]
        ]
        keys = [
            f"{group}_{name}50_95{size}"
            for name in ("AP", "AR")
            for size in ("", "_small", "_medium", "_large")
        ]
        assert [report[key] for key in keys] == pytest.approx(expected)


def test_cocos_metrics_ignore_a_difficult_object_and_go_by_size():
    small, large, hard = (0, 0, 10, 10), (0, 0, 100, 100), (50, 0, 60, 10)
    objects = [("x", small), ("x", large), ("x", hard, True)]
    report = score(objects, [("unknown", 0.9, hard), ("unknown", 0.8, (0, 0, 10, 7.2))], coco=True)
    assert [report[f"unknown_AR50{size}"] for size in ("", "_small", "_medium", "_large")] == [
        50,
        100,
        None,
        0,
    ]
    assert report["unknown_AP50_95_small"] == pytest.approx(50)  # IoU 0.72 passes five of ten thresholds
    assert re.search(r"^unknown +25\.2 +50\.0 +- +0\.0 ", format_table({"": report}), re.M)
