"""A command replaces only the files that it wrote: all of them, or none."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STEADY, contents, prob, read, refusal, shrunk_demo, write_photo, write_video

from prob_owod.datasets.reading import read_annotations, split_names
from prob_owod.errors import InputError
from prob_owod.outputs import RECORD_FILE, Outputs
from prob_owod.workflows.run.stages import run_recipe


@pytest.fixture
def detect(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, ok=True: prob("detect", *arguments, "--model", finished_run, ok=ok)


def detected(out):
    return sorted(image["file_name"] for image in read(f"{out}/detections.json")["images"])


def as_of_0_1_0(folder):
    (folder / RECORD_FILE).unlink()


@pytest.mark.parametrize("aged", [False, True])
def test_a_users_own_pictures_survive_a_second_run(detect, tmp_path, aged):
    mine = write_photo(tmp_path / "pictures/IMG_1.jpg", 1).read_bytes()
    write_photo(tmp_path / "card/IMG_1.jpg", 2)
    detect(write_photo(tmp_path / "try.jpg"), "--out", ".")
    if aged:
        as_of_0_1_0(tmp_path)
    before = contents(tmp_path)
    assert "pictures/IMG_1.jpg is not from" in detect("card", "--out", ".", ok=False).stderr
    assert contents(tmp_path) == before
    detect("pictures", "--out", "elsewhere")
    assert detected("elsewhere") == ["IMG_1.jpg"]
    detect(write_photo(tmp_path / "other.jpg"), "--out", ".")
    assert (
        contents("pictures").keys() == {"IMG_1.jpg", "other.jpg"}
        and contents("pictures")["IMG_1.jpg"] == mine
    )


def test_nothing_of_an_earlier_run_stays(detect, tmp_path):
    write_photo(tmp_path / "private/deep/secret.jpg")
    clip = write_video(tmp_path / "private/secret.mp4", STEADY[:5])
    detect("private", clip, "--out", "found", "--label-studio")
    (tmp_path / "found/notes.txt").write_text("mine")
    detect(write_photo(tmp_path / "public/a.jpg"), "--out", "found")
    left = {path.relative_to("found").as_posix() for path in Path("found").rglob("[!.]*")}
    assert left == {"detections.json", "index.html", "notes.txt", "pictures", "pictures/a.jpg"}
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("found/*.*"))


@pytest.mark.parametrize("name", ["detections.json", "pictures/a.jpg"])
def test_an_output_that_the_user_changed_is_theirs(detect, tmp_path, name):
    detect(write_photo(tmp_path / "a.jpg"), "--out", "found")
    with (tmp_path / "found" / name).open("ab") as file:
        file.write(b"\n")
    before = contents("found")
    assert f"{name} has changed" in detect(write_photo(tmp_path / "b.jpg"), "--out", "found", ok=False).stderr
    assert contents("found") == before


def test_a_saved_review_never_comes_to_mean_another_videos_frames(detect, tmp_path):
    for seed, day in enumerate(("mon", "tue")):
        (tmp_path / day).mkdir()
        write_video(tmp_path / day / "VID_1.mp4", STEADY[:20], seed=seed)
    detect("mon/VID_1.mp4", "--out", "found")
    shutil.copy("found/detections.json", "found/saved.json")
    monday = {image.path: image.path.read_bytes() for image in read_annotations("found/saved.json").images}
    detect("tue/VID_1.mp4", "--out", "found")
    assert not any(image.path.exists() for image in read_annotations("found/saved.json").images)
    assert "this run would replace" in detect("found/frames", "--out", "found", ok=False).stderr
    detect("mon/VID_1.mp4", "--out", "found")
    assert len(monday) == 2 and all(path.read_bytes() == content for path, content in monday.items())


def test_frames_that_cannot_be_made_again_are_kept(detect, tmp_path):
    image = {"id": 1, "file_name": "a.mp4/000000.jpg", "frame": 0}
    write_photo(tmp_path / "found/frames/a.mp4/000000.jpg")
    (tmp_path / "found/detections.json").write_text(
        json.dumps({"info": {"description": "prob detect"}, "images": [image]})
    )
    assert (
        "saved review may need it"
        in detect(write_photo(tmp_path / "a.jpg"), "--out", "found", ok=False).stderr
    )


@pytest.mark.parametrize("aged", [False, True])
def test_pictures_with_boxes_painted_in_are_never_taken_for_photos(detect, tmp_path, aged):
    write_photo(tmp_path / "photo.jpg")
    detect(".", "--out", "a")
    if aged:
        as_of_0_1_0(tmp_path / "a")
    assert "(written by prob): a/pictures/photo.jpg" in detect(".", "--out", "b").stdout
    assert detected("b") == ["photo.jpg"]
    assert "boxes painted in" in detect("a/pictures", "--out", "c", ok=False).stderr
    review = read("a/detections.json")
    review["images"] = [{"id": 1, "file_name": "photo.jpg"}]
    (tmp_path / "a/pictures/reviewed.json").write_text(json.dumps(review))
    assert "boxes painted in" in refusal("teach", "--data", "a/pictures/reviewed.json", "--out", "model")


def test_outputs_in_a_datasets_folder_are_no_splits(detect, scenes, tmp_path):
    data = shutil.copytree(scenes / "test", tmp_path / "data")
    shutil.copy(scenes / "annotations/instances_test.json", data / "labels.json")
    detect("data", "--out", "data", "--label-studio")
    prob("check", "data", "--json", "data/report.json")
    assert split_names(data) == ["labels"] and len(read_annotations(data).images) == 9


def test_every_photo_is_used_or_named(detect, tmp_path):
    photos, latin, long = tmp_path / "photos", os.fsdecode(b"caf\xe9.jpg"), "x" * 246
    used = [latin, f"{long}.jpg", f"{long}.HEIC", "a.avif", "a.avif.jpg", "real/b.jfif"]
    for name in [*used, ".hidden/c.jpg", ".d.jpg", "._e.jpg", "../elsewhere/f.png"]:
        write_photo(photos / name)
    write_photo(photos / "IMG_7", format="JPEG")
    for name in ("g.CR2", "h.mov", "notes.txt", "README"):
        (photos / name).write_text("x")
    for link, target in {"again": "real", "linked": "../elsewhere", "loop": "..", "gone": "/nowhere"}.items():
        (photos / link).symlink_to(target)
    notes = detect(photos, "--out", "found", "--label-studio").stdout
    assert detected("found") == sorted([*used, "linked/f.png"]) and len(contents("found/pictures")) == 7
    for name in (".hidden", ".d.jpg", "IMG_7", "g.CR2", "h.mov", "again/", "loop/", "gone"):
        assert name in notes
    assert not any(name in notes for name in ("._e.jpg", "notes.txt", "README"))
    prob("check", "found/detections.json", "--json", "report.json")
    assert read("report.json")["images"] == 7


def test_a_folder_that_cannot_be_read_is_a_fault(detect, tmp_path, monkeypatch):
    write_photo(tmp_path / "photos/a.jpg")
    locked, scandir = write_photo(tmp_path / "photos/locked/b.jpg").parent, os.scandir

    def refusing(path):  # permissions do not hold for root
        if path == locked:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert "locked cannot be searched" in detect("photos", "--out", "found", ok=False).stderr
    assert detected("found") == ["a.jpg"]


def test_a_run_replaces_only_its_own_configs_and_results(scenes, finished_run, tmp_path):
    run_recipe(shrunk_demo(scenes), tmp_path, configs_only=True)
    (tmp_path / "configs/mine.py").write_text("mine")
    run_recipe(shrunk_demo(scenes, tasks=[["disc"]]), tmp_path, configs_only=True)
    assert contents(tmp_path / "configs").keys() == {"mine.py", "t1-base.py"}
    for name in ("results.json", "configs/t1-base.py"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=f"{name}.*left as it is"):
            run_recipe(shrunk_demo(scenes), tmp_path)
        (tmp_path / name).unlink()


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / RECORD_FILE).write_text(json.dumps({"format_version": 1, "groups": {"g": {"../a": []}}}))
    with pytest.raises(InputError, match="outside its folder"):
        Outputs(tmp_path, "g").check([])


files = st.dictionaries(st.sampled_from(["a", "b", "c/d", "c/e/f"]), st.binary(max_size=2))


@given(st.lists(st.tuples(files, st.integers(0, 4)), max_size=4), files)
def test_however_runs_fail_the_next_leaves_only_its_own_files(tmp_path_factory, runs, last):
    folder = tmp_path_factory.mktemp("out")
    (folder / "c").mkdir()
    (folder / "c/mine").write_bytes(b"mine")
    for written, moves in [*runs, (last, 4)]:
        failing = mock.patch("shutil.move", wraps=shutil.move, side_effect=[mock.DEFAULT] * moves + [OSError])
        with suppress(OSError), failing, Outputs(folder, "g").replacing() as staging:
            for name, content in written.items():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(content)
    assert contents(folder) == {**last, "c/mine": b"mine"}
