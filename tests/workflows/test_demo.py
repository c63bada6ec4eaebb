"""The demo at full size: the one test of whether the whole system learns."""

import numpy as np
import pytest
from PIL import Image
from support import PROB, prob, read, run

from prob_owod.datasets.images.scenes import SIZE, draw_scene


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert "U-Recall" in run(PROB, "demo", "--out", out).stdout
    return out


def report(demo, stage):
    return read(demo / "results.json")["stages"][stage]["clean"]


def test_it_finds_known_and_unknown_objects(demo):
    base, shuffled = report(demo, "t1-base"), read(demo / "shuffled.json")
    assert base["known_mAP"] >= 80
    assert base["unknown_recall_at_10"] >= max(50, shuffled["unknown_recall_at_10"] + 15)
    assert base["unknown_AP"] >= max(25, shuffled["unknown_AP"] + 15)


def test_replay_brings_the_old_classes_back(demo):
    base, learn, replay = (report(demo, stage) for stage in ("t1-base", "t2-learn", "t2-replay"))
    assert replay["known_mAP"] >= 80
    assert replay["previous_mAP"] >= max(base["known_mAP"] - 10, learn["previous_mAP"] + 15)


def test_the_pictures_differ(demo):
    before, after = (np.asarray(Image.open(demo / name)) for name in ("before.png", "after.png"))
    assert before.shape == after.shape
    assert (before != after).any()


def test_eval_scores_a_model_as_its_run_did(demo, tmp_path):
    saved = tmp_path / "report.json"
    prob("eval", "--data", demo / "scenes-seed-0", "--model", demo / "t1-base", "--json", saved)
    ours, expected = read(saved), report(demo, "t1-base")
    assert ours.keys() == expected.keys()
    for key in ("known_mAP", "AP_by_class", "unknown_recall", "unknown_recall_at_10", "unknown_AP", "A_OSE"):
        assert ours[key] == pytest.approx(expected[key], rel=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_a_scene_has_several_separate_objects(seed):
    _, objects = draw_scene(np.random.default_rng(seed))
    covered = np.zeros((SIZE, SIZE), int)
    for _, (x, y, width, height) in objects:
        covered[y : y + height, x : x + width] += 1
    assert 3 <= len(objects) <= 5
    assert (covered == 1).sum() == sum(width * height for _, (_, _, width, height) in objects)
