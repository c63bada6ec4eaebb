"""The review page in a real browser, from disk."""

import os
import shutil

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import prob, refusal

from prob_owod.classes import TaskClasses
from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.datasets.reading import read_annotations
from prob_owod.files import lock_folder
from prob_owod.inference.results import ImageResult
from prob_owod.workflows.detect import review
from prob_owod.workflows.detect.grouping import group_by_appearance
from prob_owod.workflows.finetune.lookalikes import learn_prototypes, with_lookalikes

HOSTILE = "<img src=x onerror=alert(1)>\"'=1+1 #%"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, surprises = playwright.chromium.launch(executable_path=chromium).new_page(), []
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda sent: sent.url.startswith("http") and surprises.append(sent))
        yield page
        assert not surprises


def saved(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(path)
    return read_annotations(path).images


def test_naming_a_group_saves_what_teach_reads(page, quick_model, shared, tmp_path):
    (tmp_path / "photos").mkdir()
    photo = sorted((shared / "data/coco_open/tune").iterdir())[:8]
    for index, source in enumerate(photo * 3):  # so that there are groups
        shutil.copy(source, tmp_path / f"photos/{index} {HOSTILE}.jpg")
    prob("detect", tmp_path / "photos", "--model", quick_model, "--out", tmp_path / "out")
    found = read_annotations(tmp_path / "out/detections.json").images
    assert all(image.path.is_file() for image in found)
    unknown = [item.box for image in found for item in image.objects if item.name == "unknown"]

    page.goto((tmp_path / "out/index.html").as_uri())
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    first, second = page.locator(".group").nth(0), page.locator(".group").nth(1)
    first.get_by_label("Name").fill(f" </script>{HOSTILE} ")
    second.get_by_label("Name").fill("Person")
    first.locator(".crop button").first.click()
    dropped = []
    for _ in range(2):
        second.get_by_role("button", name="Invert").click()
        dropped.append(second.locator("[aria-pressed=true]").count())
    assert dropped == [second.locator(".crop").count(), 0]
    page.reload()  # the work is kept
    named, people = first.locator(".crop").count() - 1, second.locator(".crop").count()
    expect(page.get_by_role("status")).to_have_text(f"{named + people} crops under 2 names")

    images = saved(page, tmp_path / "Downloads/reviewed.json")
    names = [item.name for image in images for item in image.objects]
    assert (names.count(f"</script>{HOSTILE}"), names.count("person"), len(names)) == (
        named,
        people,
        len(unknown) - 1,
    )
    assert named >= 2 and len(images) == 24 and all(image.path.is_file() for image in images)
    for box in (item.box for image in images for item in image.objects):
        assert np.abs(np.subtract(unknown, box)).max(1).min() < 0.1

    page.get_by_role("button", name="Photos").click()
    expect(page.locator("figcaption").first).to_contain_text(HOSTILE)
    page.wait_for_function("document.querySelector('#photos img').naturalWidth > 0")


def result(kinds, scores, cells=8):
    """A row of 10-pixel cells. Each has the feature of its kind, and an unknown box."""
    features = torch.nn.functional.one_hot(torch.tensor(kinds), cells).T[:, None].float()
    boxes = torch.tensor([[10.0 * x, 0, 10 * x + 10, 10] for x in range(len(kinds))])
    found = InstanceData(
        bboxes=boxes, scores=torch.as_tensor(scores), labels=torch.ones(len(kinds), dtype=int)
    )
    pixels = np.zeros((10, 10 * len(kinds), 3), np.uint8)
    return ImageResult(pixels=pixels, features=features, raw_instances=found, pred_instances=found)


def test_a_tiff_is_shown_too(page, tmp_path):
    Image.new("RGB", (700, 350), "teal").save(tmp_path / "scan.tif")
    with lock_folder(tmp_path / "out"):
        assert "Another run" in refusal("detect", tmp_path / "scan.tif", "--out", tmp_path / "out")
    prob("detect", tmp_path / "scan.tif", "--out", tmp_path / "out")
    page.goto((tmp_path / "out/index.html").as_uri())
    page.wait_for_function("document.querySelector('#photos img').naturalWidth === 320", timeout=5000)


def test_thousands_of_crops_are_drawn_as_they_are_needed(page, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "MOST_CROPS", 2000)
    collected, rng = review.Review(TaskClasses((), ("cat",))), np.random.default_rng(0)
    for index in range(30):
        image = {"id": index, "file_name": f"{index}.jpg", "width": 1000, "height": 10}
        collected.add(image, tmp_path, result(rng.integers(60, size=100), rng.random(100), cells=60))
    collected.save(tmp_path / "index.html")
    assert min(crop.score for crop in collected.crops) > 0.3
    page.goto((tmp_path / "index.html").as_uri())
    expect(page.locator("#summary")).to_contain_text("2,000 unknown objects in 60 groups")
    assert page.locator(".crop").count() <= 240
    page.get_by_label("Name").first.fill("thing")
    page.keyboard.press("Tab")
    page.mouse.wheel(0, 10**6)
    expect(page.locator(".group")).to_have_count(24)
    assert sum(len(image.objects) for image in saved(page, tmp_path / "reviewed.json")) == 3000


@pytest.mark.parametrize("shared_look", [0, 3])
def test_groups_follow_appearance_and_come_by_size_and_confidence(shared_look):
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 90, 50])
    appearances = rng.normal(size=(3, 64))[kinds] + rng.normal(size=(200, 64)) / 3 + shared_look
    groups = group_by_appearance(appearances, np.array([0.4, 0.4, 0.6])[kinds])
    assert [set(kinds[rows]) for rows in groups] == [{1}, {2}, {0}]
    assert [len(group_by_appearance(appearances[:count], np.ones(count))) for count in (0, 1, 2)] == [0, 1, 1]


def test_lookalikes_of_a_named_object_are_ignored_in_training(tmp_path):
    named = LabelledObject("kite", (10, 0, 20, 10))
    images = [
        ImageRecord(str(index), tmp_path, 70, 10, objects) for index, objects in enumerate([(named,), ()])
    ]
    results = [
        result([0, 1, 0, 2, 0, 3, 0], [0.5] * 7),
        result([0, 2, 0, 1, 0, 1, 0], [0.5] * 5 + [0.01] * 2),
    ]
    looks = learn_prototypes(images, results, ["kite"])
    first, second = with_lookalikes(images, results, looks, ["kite"], unknown_label=1)
    whole, loose, other = looks.box_similarity(
        results[0].features, torch.tensor([[1, 0, 2, 7], [1, 0, 3, 7], [3, 0, 4, 7]]) / 7
    )
    assert whole > 0.99 and whole > loose > other
    assert first.objects == (named,)
    assert second.objects == tuple(LabelledObject("kite", (x, 0, x + 10, 10), crowd=True) for x in (30, 50))
