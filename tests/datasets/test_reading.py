import json

import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import read, voc_xml, write_voc

from prob_owod.datasets.formats.records import LabelledObject
from prob_owod.datasets.reading import read_annotations
from prob_owod.errors import InputError

DOG = voc_xml([("dog", (11, 21, 40, 60))])
DOG_OBJECTS = (LabelledObject("dog", (10, 20, 40, 60)),)


def write_coco(path, **changes):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
        "annotations": [{"image_id": 1, "category_id": 0, "bbox": [10, 20, 30, 40]}],
        "categories": [{"id": 7, "name": "cat"}, {"id": 0, "name": " dog "}],
    }
    path.write_text(json.dumps({**content, **changes}), "utf-8-sig")
    return path


def test_voc_and_coco_give_the_same_boxes(tmp_path):
    for data in (write_voc(tmp_path / "voc", {"a": DOG}), write_coco(tmp_path / "a.json")):
        assert read_annotations(data).images[0].objects == DOG_OBJECTS


@pytest.mark.parametrize(
    "xml",
    [
        "\ufeff" + DOG.replace("><", ">\r\n\t<"),
        DOG.replace(">dog<", ">\n dog <").replace(">11<", "> 11.0 <"),
        DOG.replace("<name>", "<part><name>paw</name><bndbox><xmin>1</xmin></bndbox></part><name>"),
        DOG.replace("<size><width>100</width><height>80</height></size>", "<filename>stale.jpg</filename>"),
        DOG.replace(">100<", ">0<"),
    ],
)
def test_voc_as_tools_write_it(tmp_path, xml):
    write_voc(tmp_path, {"a": xml}, ["\ufeffa \r", ""], images=False)
    Image.new("RGB", (100, 80)).save(tmp_path / "JPEGImages/a.PNG")
    (image,) = read_annotations(tmp_path).images
    assert (image.path.name, image.width, image.height, image.objects) == ("a.PNG", 100, 80, DOG_OBJECTS)


def test_ids_stay_text_and_repeats_are_counted(tmp_path):
    ids = ["000139", "000000000139", "a b", "café", "2007_000027", "x.1"]
    images = read_annotations(write_voc(tmp_path, dict.fromkeys(ids, DOG), [*ids, "a b"])).images
    assert [(image.id, image.repeats) for image in images] == [(key, 1 + (key == "a b")) for key in ids]


def test_boxes_are_dropped_sorted_or_clipped_and_counted(tmp_path):
    boxes = [(5, 5, 5, 5), (40, 5, 31, 9), (200, 5, 220, 9), (91, 1, 120, 10), (91, 1, 101, 10)]
    annotations = read_annotations(write_voc(tmp_path, {"a": voc_xml([("dog", box) for box in boxes])}))
    kept = [(30, 4, 40, 9), (90, 0, 100, 10), (90, 0, 101, 10)]
    assert [item.box for item in annotations.images[0].objects] == kept
    causes = ["no area", "corners swapped", "no area", "clipped"]
    assert all(cause in note for cause, note in zip(causes, annotations.check(["dog"]), strict=True))
    many = voc_xml([("dog", (1, 1, 9, 9)), *(("dog", (x, 5, x, 5)) for x in range(12))])
    assert read_annotations(write_voc(tmp_path / "many", {"a": many})).check(["dog"])[5:] == [
        "`prob check` lists 7 more notes."
    ]


def test_asked_and_found_classes_are_listed(tmp_path):
    annotations = read_annotations(
        write_voc(tmp_path, {"a": DOG, "b": DOG.replace("dog", "Dog"), "c": DOG.replace("dog", "tv")})
    )
    assert "no box of ['cat']" in annotations.check(["tv", "cat"])[0]
    with pytest.raises(InputError, match=r"Asked for \['cat'\], found \['Dog', 'dog', 'tv'\]"):
        annotations.check(["cat"])
    with pytest.raises(InputError, match=r"\['Dog'\] in another case"):
        annotations.check(["dog"])


@pytest.mark.parametrize(
    "xml", [DOG[:-9], DOG.replace(">11<", ">1,5<"), DOG.replace(">11<", ">nan<"), DOG.replace("dog", "")]
)
def test_a_broken_xml_file_is_named(tmp_path, xml):
    with pytest.raises(InputError, match=r"b\.xml"):
        read_annotations(write_voc(tmp_path, {"a": DOG, "b": xml}))


@pytest.mark.parametrize(
    "change",
    [
        {"images": [{"id": 1}]},
        {"images": []},
        {"categories": [{"id": 0, "name": "cat"}, {"id": 0, "name": "dog"}]},
        {"annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 1, 2, 2]}]},
        {"annotations": [{"image_id": 1, "category_id": 0, "bbox": [1, 1]}]},
    ],
)
def test_a_broken_coco_file_is_named(tmp_path, change):
    with pytest.raises(InputError, match=r"a\.json"):
        read_annotations(write_coco(tmp_path / "a.json", **change))


def test_a_wrong_split_lists_the_right_ones(scenes):
    with pytest.raises(InputError, match=r"\['test', 'train'\]"):
        read_annotations(scenes, "val")


def test_original_coco_agrees_with_pycocotools(shared):
    path = shared / "data/coco_original/instances_val2017.json"
    coco, images = COCO(path), read_annotations(path).images
    assert len(images) == 79
    assert any(item.crowd for image in images for item in image.objects)
    for image in images:
        theirs = coco.imgToAnns[int(image.id)]
        assert [(item.name, item.crowd) for item in image.objects] == [
            (coco.cats[entry["category_id"]]["name"], entry["iscrowd"]) for entry in theirs
        ]
        areas = [(x2 - x1) * (y2 - y1) for _, (x1, y1, x2, y2), *_ in image.objects]
        assert areas == pytest.approx([entry["bbox"][2] * entry["bbox"][3] for entry in theirs])


def dropped(annotations):
    return sum("dropped" in problem.message for problem in annotations.problems)


def test_real_datasets_are_read_in_place(shared):
    data = shared / "data"
    for root in ("voc2007_sample", "voc2007_sample/VOCdevkit", "voc2007_sample/VOCdevkit/VOC2007"):
        assert len(read_annotations(data / root, "trainval").images) == 64
    assert sum(dropped(read_annotations(data / "bccd", split)) for split in ("trainval", "test")) == 2
    tune = read_annotations(data / "coco_open", "tune")
    assert sum(len(image.objects) for image in tune.images) + dropped(tune) == len(
        read(tune.source)["annotations"]
    )
    assert all(image.path.is_file() for image in tune.images)
