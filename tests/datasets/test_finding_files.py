"""What is written wins over a guess, two guesses that differ are an error, and what is unused is named."""

import json
import os
import shutil

import pytest
from support import prob, read, refusal, voc_xml, write_photo, write_voc

from prob_owod.datasets.protocol.splitting import read_for_training
from prob_owod.datasets.reading import read_annotations, split_names
from prob_owod.errors import InputError

ROW, BOX = "0 0.5 0.5 0.2 0.5\n", (40, 20, 60, 60)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def coco(path, images=({"file_name": "a.jpg"},), name="cup", **entry):
    box = {"category_id": 1, "bbox": [40, 20, 20, 40], "score": 0.9, **entry}
    content = {
        "categories": [{"id": 1, "name": name}, {"id": 2, "name": None}],
        "images": [{"id": index, "width": 100, "height": 80, **image} for index, image in enumerate(images)],
        "annotations": [{**box, "image_id": index} for index in range(len(images))],
    }
    return write(path, content)


def yolo(root, yaml, *folders):
    for seed, folder in enumerate(folders):
        write_photo(root / folder / "0001.jpg", seed)
        write(root / folder.replace("images", "labels") / "0001.txt", ROW)
    return write(root / "data.yaml", yaml).parent


def paths(data, split=None):
    return [image.path.resolve() for image in read_annotations(data, split).images]


def boxes(data):
    return [item.box for image in read_annotations(data).images for item in image.objects]


def test_a_review_finds_its_own_photo_beside_another_of_that_name(tmp_path):
    photo, stranger = (
        write_photo(tmp_path / "photos/IMG_1.jpg", 1),
        write_photo(tmp_path / "Downloads/IMG_1.jpg", 2),
    )
    entry = {"file_name": "IMG_1.jpg", "path": str(photo), "file_size": photo.stat().st_size}
    review = coco(tmp_path / "Downloads/reviewed.json", [entry])
    assert paths(review) == [photo]
    moved = photo.parent.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=f"{stranger} is another photo"):
        read_annotations(review)
    assert paths(shutil.copy(review, moved)) == [moved / "IMG_1.jpg"]
    with pytest.raises(
        InputError, match=f"{write_photo(photo, 3)} is another photo"
    ):  # as on a camera's card
        read_annotations(review)


def test_cocos_images_in_two_usual_folders(tmp_path):
    labels, first = coco(tmp_path / "train.json"), write_photo(tmp_path / "train/a.jpg")
    write_photo(tmp_path / "images/a.jpg")
    assert paths(labels) == [first]  # a copy is no rival
    write_photo(tmp_path / "images/a.jpg", 1)
    with pytest.raises(InputError, match=r"could be .*train/a.jpg or .*images/a.jpg"):
        read_annotations(labels)
    assert [write_photo(tmp_path / "a.jpg", 2)] == paths(labels)


def test_two_files_for_one_split_or_one_image(tmp_path):
    coco(tmp_path / "coco/instances_train.json")
    coco(tmp_path / "coco/annotations/instances_train.json", name="pen")
    voc = write_voc(tmp_path / "voc", {"a": voc_xml([])})
    write_photo(voc / "JPEGImages/a.png")
    labels = yolo(tmp_path / "yolo", "train: images\nnames: [cup]", "images")
    write(labels / "images/0001.txt", "0 0.1 0.1 0.1 0.1")
    for data in (tmp_path / "coco", voc, labels):
        with pytest.raises(InputError, match="which differ"):
            read_annotations(data)
    write(voc / "Annotations/a.xml", voc_xml([]).replace("<size>", "<filename>a.png</filename><size>"))
    assert paths(voc) == [voc / "JPEGImages/a.png"]


@pytest.mark.parametrize("key", ["val", "validation", "Valid"])
def test_a_yolo_split_outside_the_dataset(tmp_path, key):
    data = yolo(
        tmp_path / "data",
        f"train: images\n{key}: ../holdout/images\nnames: [cup]",
        "images",
        "../holdout/images",
    )
    assert paths(data, "val") == [tmp_path / "holdout/images/0001.jpg"]
    assert [image.path.resolve() for image in read_for_training(data).validation] == paths(data, "val")


@pytest.mark.parametrize(
    "entry", ["../holdout/images", "/mnt/holdout/images", "holdout/images", "images/vall"]
)
def test_a_missing_yolo_split_is_never_the_training_images(tmp_path, entry):
    data = yolo(tmp_path / "data", f"train: images\nval: {entry}\nnames: [cup]", "images")
    assert f"fault: {data}/data.yaml names {entry}" in prob("check", data, ok=False).stdout
    assert entry in refusal("train", "--data", data, "--out", tmp_path / "model")


def test_yolo_without_names_or_with_an_empty_one(tmp_path):
    data = yolo(tmp_path, "train: images\nnc: 1", "images")
    assert "does not list the classes' `names`" in refusal("check", data)
    write(data / "classes.txt", "cup")
    assert boxes(data) == [BOX]
    write(data / "data.yaml", "train: images\nnames:\n  0:\n  1: pen")
    assert "class 0 has no name" in prob("check", data, ok=False).stdout


@pytest.mark.parametrize("name", [None, "", " "])
def test_a_coco_category_without_a_name(tmp_path, name):
    assert "category 1 has boxes, but its name is null or empty" in refusal(
        "check", coco(tmp_path / "a.json", name=name)
    )


@pytest.mark.parametrize("name", ["test", "Test", "test2017"])
def test_a_test_split_alone_is_not_trained_on(tmp_path, name):
    write_photo(tmp_path / name / "a.jpg")
    for data in (coco(tmp_path / f"annotations/instances_{name}.json"), tmp_path):
        assert "never trained on" in refusal("train", "--data", data, "--out", tmp_path / "model")
    assert read_for_training(coco(tmp_path / "aircraft_test.json")).train.images


def test_whatever_is_not_used_gets_a_note(tmp_path):
    data = yolo(tmp_path, "train: images/train\nnames: [cup]", "images/train", "images/forgotten")
    latin = os.fsdecode(b"caf\xe9")
    for image, labels in {"b.avif": "b.txt", "c.png": "c.png.txt", f"{latin}.jpg": f"{latin}.txt"}.items():
        write_photo(data / "images/train" / image)
        write(data / "labels/train" / labels, ROW * 2)
    write(data / "labels/train/lost.txt", ROW)
    coco(data / "converted.json")
    output = prob("check", data, "--json", tmp_path / "report.json").stdout
    assert read(tmp_path / "report.json")["boxes"] == 4 and output.count("is repeated") == 3
    assert any(latin in problem["file"] for problem in read(tmp_path / "report.json")["problems"])
    for note in (
        "lost.txt has no image",
        "forgotten: 1 photo not used",
        "labels in " + str(data / "converted.json"),
    ):
        assert note in output
    assert "forgotten" in read_for_training(data).notes[0]


def test_a_listed_voc_image_without_its_xml(tmp_path):
    write_voc(tmp_path, {"a": voc_xml([]), "img 1": voc_xml([])}, ["img 1", "a", "16531"])
    write_photo(tmp_path / "JPEGImages/16531.jpg")
    assert "note: " + str(tmp_path / "JPEGImages/16531.jpg has no XML") in prob("check", tmp_path).stdout
    assert split_names(tmp_path) == ["test"] and len(paths(tmp_path)) == 2


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"bbox": [30, 30, 40, 20], "attributes": {"rotation": 90.0}}, [BOX]),
        (
            {"bbox": [40, 30, 20, 20], "attributes": {"rotation": 45}},
            [pytest.approx((35.858, 25.858, 64.142, 54.142), abs=1e-3)],
        ),
        ({"bbox": [60, 60, -20, -40]}, [BOX]),
        ({"bbox": []}, []),
        ({"bbox": None}, []),
    ],
)
def test_coco_boxes_as_tools_write_them(tmp_path, entry, expected):
    assert boxes(coco(tmp_path / "a.json", **entry)) == expected
    assert expected or "has no bbox" in read_annotations(tmp_path / "a.json").problems[0].message


def test_labelmes_shapes(tmp_path):
    def shape(kind, *points, group=None):
        return {"label": "cup", "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("circle", (50, 40), (53, 44)),
        shape("polygon", (1, 2), (9, 3), (4, 8), group=0),
        shape("point", (5, 5)),
        shape("polygon", (21, 2), (29, 3), (24, 18), group=0),
    ]
    photo = write_photo(tmp_path / "a.png")
    file = write(tmp_path / "a.json", {"shapes": shapes, "imagePath": "C:\\old\\name.png"})
    write_photo(tmp_path / "b.png")
    assert boxes(tmp_path) == boxes(file) == [(45, 35, 55, 45), (1, 2, 29, 18)] and paths(tmp_path) == [photo]
    output = prob("check", tmp_path).stdout
    assert "is a point" in output and "b.png" in output
    write(tmp_path / "b.json", "{")
    assert "b.json is not valid JSON" in prob("check", tmp_path, ok=False).stdout


@pytest.fixture
def splits(tmp_path):
    yaml = "train: images/train\nval: images/val\nnames: [cup, pen]"
    return yolo(tmp_path / "data", yaml, "images/train", "images/val")


def scored(data, found):
    report = found.with_name("report.json")
    prob(
        "eval",
        "--data",
        data,
        "--split",
        "val",
        "--detections",
        found,
        "--known",
        "cup,pen",
        "--json",
        report,
    )
    return read(report)["known_mAP"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"file_name": "val/0001.jpg"}], None),
        ([{"file_name": "/content/photos/0001.png"}], None),
        ([{"file_name": "0001.jpg", "path": "data/images/val/0001.jpg"}], None),
        ([{"file_name": "train/0001.jpg"}], "not in that split"),
        ([{"file_name": "C:\\data\\train\\images\\0001.jpg"}], "not in that split"),
        ([{"file_name": "0001.jpg", "path": "data/images/train/0001.jpg"}], "not in that split"),
        ([{"file_name": "train/0001.jpg"}, {"file_name": "val/0001.jpg"}], "not in that split"),
        ([{"file_name": "monday/0001.jpg"}, {"file_name": "tuesday/0001.jpg"}], "keep one"),
        ([{"file_name": "0001.jpg", "width": 50, "height": 40}], "is 50 x 40"),
    ],
)
def test_detections_count_only_for_their_own_photo(splits, tmp_path, entries, cause):
    found = coco(tmp_path / "found.json", entries)
    if cause:
        assert cause in refusal("eval", "--data", splits, "--detections", found, "--known", "cup")
    else:
        assert scored(splits, found) == 100


def test_a_file_name_that_is_no_utf_8_is_scored(splits, tmp_path):
    latin = os.fsdecode(b"caf\xe9")
    for path in list(splits.glob("*/val/0001.*")):
        path.rename(path.with_stem(latin))
    assert scored(splits, coco(tmp_path / "found.json", [{"file_name": f"{latin}.jpg"}])) == 100


def test_ultralytics_predictions(splits, tmp_path):
    def results(image_id, category_id):
        entry = {"image_id": image_id, "category_id": category_id, "bbox": [40, 20, 20, 40], "score": 0.9}
        return write(tmp_path / "found.json", [entry])

    for image_id, category_id in ((1, 1), (1, 0), ("images/val/0001.jpg", 0)):
        assert scored(splits, results(image_id, category_id)) == 100
    command = ["eval", "--data", splits, "--known", "cup", "--detections"]
    assert "count from 1, but the dataset's are 0 for cup, 1 for pen" in refusal(
        *command, results("images/val/0001.jpg", 1)
    )
    assert "The ids that are: images/val/0001.jpg" in refusal(*command, results("shelf", 0))
