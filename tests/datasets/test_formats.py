"""One dataset, as each tool exports it."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import voc_xml

from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.datasets.protocol.splitting import class_names, hold_out, read_for_training
from prob_owod.datasets.reading import read_annotations, read_leniently, split_names
from prob_owod.errors import InputError

SIZE = (200, 100)
BOXES = {
    "a b": [("no", (20, 10, 60, 50)), ("007", (100, 0, 200, 100))],
    "café": [("007", (0, 20, 50, 40))],
    "empty": [],
}
NAMES = ["no", "007"]


def photos(folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in BOXES:
        Image.new("RGB", SIZE).save(folder / f"{prefix}{stem}.JPG")


def coco(file, file_name="{}.JPG", first_id=0, parent=False):
    names = ["things"] * parent + NAMES
    objects = [(index, name, box) for index, boxes in enumerate(BOXES.values()) for name, box in boxes]
    content = {
        "categories": [{"id": first_id + index, "name": name} for index, name in enumerate(names)][::-1],
        "images": [
            {"id": index, "file_name": file_name.format(stem), "width": 200, "height": 100}
            for index, stem in enumerate(BOXES)
        ],
        "annotations": [
            {
                "image_id": index,
                "category_id": first_id + names.index(name),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for index, name, (x1, y1, x2, y2) in objects
        ],
    }
    file.write_text(json.dumps(content))


def yolo_labels(folder, line="{} {x} {y} {w} {h}\n"):
    folder.mkdir(parents=True, exist_ok=True)
    for stem, boxes in BOXES.items():
        lines = []
        for name, box in boxes:
            x1, y1, x2, y2 = np.divide(box, SIZE * 2)
            shape = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "w": x2 - x1, "h": y2 - y1}
            lines.append(line.format(NAMES.index(name), **shape, x1=x1, y1=y1, x2=x2, y2=y2))
        if lines:
            (folder / f"{stem}.txt").write_text("".join(lines), "utf-8-sig")


def xml(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for stem, boxes in BOXES.items():
        one_based = [(name, (x1 + 1, y1 + 1, x2, y2)) for name, (x1, y1, x2, y2) in boxes]
        (folder / f"{stem}.xml").write_text(voc_xml(one_based, SIZE))


def roboflow_coco(root):
    for first_id, split in enumerate(("train", "valid")):
        photos(root / split)
        coco(root / split / "_annotations.coco.json", first_id=first_id, parent=True)


def roboflow_yolo(root, names="['no', '007']"):
    for split in ("train", "valid"):
        photos(root / split / "images")
        yolo_labels(root / split / "labels")
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    (root / "data.yaml").write_text(f"{paths}nc: 2\nnames: {names}\n")


def roboflow_yolo_with_a_map(root):
    roboflow_yolo(root, "\n  1: 007\n  0: no")


def roboflow_voc(root):
    for split in ("train", "valid"):
        photos(root / split)
        xml(root / split)


def ultralytics_polygons(root):
    photos(root / "images/val")
    yolo_labels(root / "labels/val", "{}\t{x1} {y1} {x2} {y1} {x} {y2}\r\n\r\n")
    (root / "mine.yml").write_text(
        "path: C:/elsewhere\ntrain: images/val\nval: [images/val]\ntest:\nnames: [no, 007]"
    )


def cvat_yolo(root):
    photos(root / "obj_train_data")
    yolo_labels(root / "obj_train_data")
    (root / "obj.names").write_text("no\n007\n")


def label_studio_yolo(root):
    photos(root / "images")
    yolo_labels(root / "labels")
    (root / "classes.txt").write_text("no\r\n 007 \r\n")
    (root / "notes.json").write_text("{}")


def label_studio_coco(root):
    photos(root / "images", "ab12cd34-")
    coco(root / "result.json", "..\\upload\\4\\ab12cd34-{}.JPG")


def label_studio_voc(root):
    photos(root / "images")
    xml(root / "Annotations")


def labelimg(root):
    photos(root)
    xml(root)


def labelme(root):
    photos(root / "photos")
    (root / "train").mkdir()
    for stem, boxes in BOXES.items():
        shapes = [
            {"label": name, "shape_type": "rectangle", "points": [[x2, y1], [x1, y2]], "group_id": None}
            for name, (x1, y1, x2, y2) in boxes
        ]
        content = {"shapes": shapes, "imagePath": f"..\\photos\\{stem}.JPG", "imageData": None}
        (root / f"train/{stem}.json").write_text(json.dumps(content))


def lvis(root):
    photos(root / "train2017")
    (root / "annotations").mkdir()
    coco(file := root / "annotations/lvis_v1_train.json", "http://images.cocodataset.org/train2017/{}.JPG")
    file.write_text(file.read_text().replace("file_name", "coco_url"))


def fiftyone(root):
    photos(root / "data")
    coco(root / "labels.json")


def cvat_ultralytics(root):
    for split in ("Train", "Validation"):
        photos(root / "images" / split)
        yolo_labels(root / "labels" / split, "{} {x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} 17\n")
        (root / f"{split}.txt").write_text("".join(f"data/images/{split}/{stem}.JPG\n" for stem in BOXES))
    (root / "data.yaml").write_text("Train: Train.txt\nValidation: Validation.txt\nnames: [no, 007]\npath: .")


def cvat_coco(root):
    (root / "annotations").mkdir()
    for split in ("Train", "Validation"):
        photos(root / "images" / split)
        coco(root / f"annotations/instances_{split}.json", first_id=1)


def ultralytics_pose(root):
    photos(root / "images/train")
    yolo_labels(root / "labels/train", "{} {x} {y} {w} {h} 0.1 0.1 0.9 0.9\n")
    listed = "".join(f"\n  - images/train/{stem}.JPG" for stem in BOXES)
    (root / "data.yaml").write_text(f"train:{listed}\nkpt_shape: [2, 2]\nnames: [no, 007]")


def vott(root):
    photos(root / "JPEGImages")
    xml(root / "Annotations")
    (root / "ImageSets/Main").mkdir(parents=True)
    (root / "ImageSets/Main/no_train.txt").write_text("a b.JPG 1\nempty.JPG -1")
    (root / "ImageSets/Main/no_val.txt").write_text("café.JPG -1")
    (root / "ImageSets/Main/007_val.txt").touch()


def any_json(root):
    photos(root / "images")
    coco(root / "my labels.json", first_id=5)


EXPORTS = [
    roboflow_coco,
    roboflow_yolo,
    roboflow_yolo_with_a_map,
    roboflow_voc,
    ultralytics_polygons,
    cvat_yolo,
    label_studio_yolo,
    label_studio_coco,
    label_studio_voc,
    labelimg,
    labelme,
    lvis,
    fiftyone,
    cvat_ultralytics,
    cvat_coco,
    ultralytics_pose,
    vott,
    any_json,
]


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_boxes(export, tmp_path):
    export(tmp_path)
    for split in split_names(tmp_path):
        images = read_annotations(tmp_path, split).images
        assert all(image.path.is_file() and (image.width, image.height) == SIZE for image in images)
        found = {
            image.path.stem.removeprefix("ab12cd34-"): [
                (item.name, pytest.approx(item.box)) for item in image.objects
            ]
            for image in images
        }
        assert found == BOXES
    assert class_names(read_for_training(tmp_path)[0].images) == ["007", "no"]


@pytest.mark.parametrize("export", [roboflow_coco, roboflow_yolo, cvat_coco, cvat_ultralytics])
def test_val_valid_and_validation_are_one_split_and_it_is_held_out(export, tmp_path):
    export(tmp_path)
    for images in (
        *(read_annotations(tmp_path, name).images for name in ("val", "valid")),
        read_for_training(tmp_path)[1],
    ):
        assert len(images) == 3 and all({"valid", "Validation"} & {*image.path.parts} for image in images)


def test_label_studios_path_is_named_if_its_images_are_absent(tmp_path):
    label_studio_coco(tmp_path)
    shutil.rmtree(tmp_path / "images")
    assert "upload/4/ab12cd34-a b.JPG" in str(read_annotations(tmp_path).images[0].path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 .5 .5 .1 .1", "class 2 has no name"),
        ("0 50 50 9 9", "in pixels"),
        ("0 .5 .5", "neither"),
        ("0 0,5 0,5 0,1 0,1", "0,5"),
        ("0 .5 .5 .1 .1 .4 .4 2 .6 .6 1", "kpt_shape"),
        ("0 nan .5 .1 .1", "finite"),
    ],
)
def test_a_bad_yolo_line_is_named_with_its_file(line, cause, tmp_path):
    label_studio_yolo(tmp_path)
    (tmp_path / "labels/empty.txt").write_text(line)
    with pytest.raises(InputError, match=f"empty.txt.*{cause}"):
        read_annotations(tmp_path)
    assert len(read_leniently(tmp_path, None).images) == 2


def test_yolo_images_whose_labels_are_all_elsewhere_are_not_taken_for_empty(tmp_path):
    label_studio_yolo(tmp_path)
    (tmp_path / "labels").rename(tmp_path / "boxes")
    with pytest.raises(InputError, match="no label file"):
        read_annotations(tmp_path)


@given(st.lists(st.sets(st.sampled_from("abc")), min_size=1, max_size=60), st.randoms(use_true_random=False))
def test_holding_out_leaves_every_class_to_train_on_in_any_order(tmp_path_factory, name_sets, random):
    root = tmp_path_factory.getbasetemp()
    images = [
        ImageRecord(
            str(index),
            root / f"{index}.jpg",
            9,
            9,
            tuple(LabelledObject(name, (0, 0, 5, 5)) for name in names),
        )
        for index, names in enumerate(name_sets)
    ]
    train, held_out = hold_out(images, "abc")
    assert sorted(image.id for image in train + held_out) == sorted(image.id for image in images)
    assert class_names(train) == class_names(images) and len(held_out) <= len(train)
    assert held_out or len(images) < 20
    assert set(hold_out(random.sample(images, len(images)), "abc")[1]) == set(held_out)
