import json
import sys

import pytest
from support import PROB, read, refusal, run

from prob_owod.classes import TaskClasses
from prob_owod.cli.options import repeat_cfg_options
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError
from prob_owod.evaluation.detections import read_detections

KNOWN = ["disc", "triangle", "cross", "square"]


@pytest.fixture
def perfect(scenes):
    """The test split as a detector's full COCO file, with ids of its own."""
    truth = read(scenes / "annotations/instances_test.json")
    names = ["unknown", *reversed(KNOWN)]
    ids = {c["id"]: names.index(c["name"]) if c["name"] in KNOWN else 0 for c in truth["categories"]}
    return {
        "images": [
            {"id": 100 - image["id"], "file_name": f"test/{image['file_name']}"} for image in truth["images"]
        ],
        "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
        "annotations": [
            {
                "image_id": 100 - a["image_id"],
                "category_id": ids[a["category_id"]],
                "bbox": a["bbox"],
                "score": 0.9,
            }
            for a in truth["annotations"]
        ],
    }


def evaluate(scenes, folder, detections):
    (folder / "found.json").write_text(json.dumps(detections))
    files = ["--data", scenes, "--detections", folder / "found.json", "--json", folder / "report.json"]
    assert "U-Recall" in run(PROB, "eval", *files, "--known", ", ".join(KNOWN), "--previous", "cross").stdout
    return read(folder / "report.json")


def test_a_full_coco_file_is_matched_by_name(scenes, perfect, tmp_path):
    report = evaluate(scenes, tmp_path, perfect)
    percentages = [
        "known_mAP",
        "previous_mAP",
        "current_mAP",
        "unknown_recall",
        "unknown_recall_at_10",
        "unknown_AP",
    ]
    assert [report[key] for key in percentages] == pytest.approx([100] * 6)
    assert (report["protocol"], report["A_OSE"], report["WI"]) == ("clean", 0, 0)


def test_a_results_list_uses_the_datasets_ids(scenes, tmp_path):
    truth = read(scenes / "annotations/instances_test.json")["annotations"]
    found = [
        {**a, "score": 1, "category_id": a["category_id"] if a["category_id"] <= 4 else "unknown"}
        for a in truth
    ]
    report = evaluate(scenes, tmp_path, found)
    assert [report["known_mAP"], report["unknown_recall"]] == pytest.approx([100, 100])


@pytest.mark.parametrize("count", [0, 8192, 20_000])
def test_a_long_file_is_read_whole_and_a_fault_in_it_is_located(scenes, perfect, tmp_path, count):
    def scores(entries):
        (tmp_path / "found.json").write_text(json.dumps({**perfect, "annotations": entries}))
        classes = TaskClasses.from_known(KNOWN)
        return read_detections(tmp_path / "found.json", read_annotations(scenes), classes).scores.tolist()

    entries = [{**perfect["annotations"][0], "score": index} for index in range(count)]
    assert scores(entries) == list(range(count))
    with pytest.raises(InputError, match=f"`score`, in detection {count + 1}"):
        scores([*entries, {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 5}, "not in that split"),
        ({"category_id": 50}, "category 50 has no name"),
        ({"score": float("nan")}, "finite"),
        ({"bbox": [1, 2, 3]}, "of length 4"),
    ],
)
def test_a_bad_detection_is_refused(scenes, perfect, tmp_path, change, message):
    perfect["annotations"][0].update(change)
    (tmp_path / "found.json").write_text(json.dumps(perfect))
    with pytest.raises(InputError, match=message):
        read_detections(tmp_path / "found.json", read_annotations(scenes), TaskClasses.from_known(KNOWN))


def test_mistakes_get_a_line_and_no_traceback(scenes, perfect, tmp_path):
    found = tmp_path / "found.json"
    found.write_text(json.dumps(perfect))
    data = ["eval", "--data", scenes, "--detections", found]
    assert "--known" in refusal(*data)
    assert "it detects ['cross', 'square', 'triangle']" in refusal(*data, "--known", "disc")
    assert "not among the known" in refusal(*data, "--known", "disc", "--previous", "star")
    assert "would overwrite" in refusal(*data, "--known", ",".join(KNOWN), "--json", found)
    assert "no dataset at" in refusal("eval", "--data", tmp_path / "absent", "--model", tmp_path)
    assert "prob-r50-voc-10+10" in refusal("run", "voc", "--work-dir", tmp_path)


def test_scoring_a_file_needs_no_torch(scenes, perfect, tmp_path):
    (tmp_path / "found.json").write_text(json.dumps(perfect))
    arguments = [
        "eval",
        "--data",
        scenes,
        "--detections",
        tmp_path / "found.json",
        "--known",
        ",".join(KNOWN),
    ]
    imports = run(sys.executable, "-X", "importtime", PROB, *arguments).stderr
    assert "numpy" in imports
    assert "torch" not in imports


def test_cfg_options_takes_many_values():
    given = ["--cfg-options", "a=1", "b=[1,2]", "--work-dir", "x=y", "demo"]
    assert repeat_cfg_options(given) == ["--cfg-options", "a=1", "--cfg-options", *given[2:]]
