"""Any dataset reads the same in all three formats, however its files were saved."""

import json
import unicodedata
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import PROB, run, voc_xml, write_voc

from prob_owod.datasets.reading import read_annotations, read_leniently
from prob_owod.workflows.check import count, find_problems

WIDTH, HEIGHT = 64, 48
NAMES = ["dog", "traffic light", "crème", "no", "007", "a&b", "犬"]
STEMS = ["000012", "12", "a b", "café", "v1.2", "1234567890123456"]


class Style(NamedTuple):
    line_end: str
    encoding: str
    number: str
    accents_in_text: str
    accents_on_disk: str
    space: str
    padding: str
    suffix: str

    def name(self, name):
        return self.padding + name.replace(" ", self.space) + self.padding

    def write(self, path, lines):
        path = self.on_disk(path)
        path.write_bytes(
            unicodedata.normalize(self.accents_in_text, self.line_end.join(lines)).encode(self.encoding)
        )

    def on_disk(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.with_name(unicodedata.normalize(self.accents_on_disk, path.name))


styles = st.builds(
    Style,
    *map(
        st.sampled_from,
        (
            ["\n", "\r\n", "\r", "\n\n"],
            ["utf-8", "utf-8-sig"],
            ["{}", "{:.8f}", "{:e}", "{:+}"],
            ["NFC", "NFD"],
            ["NFC", "NFD"],
            [" ", "\N{NO-BREAK SPACE}"],
            ["", " "],
            [".jpg", ".JPG", ".png"],
        ),
    ),
)


def spans(side):
    return (
        st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True)
        .map(sorted)
        .filter(lambda s: s[1] - s[0] > 1)
    )


boxes = st.builds(lambda xs, ys: (xs[0], ys[0], xs[1], ys[1]), spans(WIDTH), spans(HEIGHT))
datasets = st.dictionaries(
    st.sampled_from(STEMS),
    st.lists(st.tuples(st.sampled_from(NAMES), boxes), max_size=4, unique=True),
    min_size=1,
)


def as_coco(root, dataset, style):
    objects = [(index, *item) for index, items in enumerate(dataset.values()) for item in items]
    spelt = float if style.number == "{}" else style.number.format
    content = {
        "categories": [{"id": 9 - index, "name": style.name(name)} for index, name in enumerate(NAMES)],
        "images": [{"id": index, "file_name": stem + style.suffix} for index, stem in enumerate(dataset)],
        "annotations": [
            {
                "image_id": index,
                "category_id": 9 - NAMES.index(name),
                "bbox": list(map(spelt, (x1, y1, x2 - x1, y2 - y1))),
            }
            for index, name, (x1, y1, x2, y2) in objects
        ],
    }
    style.write(root / "labels.json", json.dumps(content, indent=1, ensure_ascii=False).split("\n"))


def as_voc(root, dataset, style):
    style.write(root / "ImageSets/Main/train.txt", [style.padding + stem + style.padding for stem in dataset])
    for stem, objects in dataset.items():
        one_based = [
            (style.name(name), map(style.number.format, (x1 + 1, y1 + 1, x2, y2)))
            for name, (x1, y1, x2, y2) in objects
        ]
        style.write(
            root / f"Annotations/{stem}.xml",
            voc_xml(one_based, (WIDTH, HEIGHT)).replace("><", ">\n<").split("\n"),
        )


def as_yolo(root, dataset, style):
    style.write(root / "classes.txt", map(style.name, NAMES))
    for stem, objects in dataset.items():
        lines = []
        for name, box in objects:
            first, last = np.divide(box, [WIDTH, HEIGHT] * 2).reshape(2, 2)
            numbers = map(style.number.format, [*(first + last) / 2, *(last - first)])
            lines.append(f"{style.padding} ".join([str(NAMES.index(name)), *numbers]))
        style.write(root / f"labels/{stem}.txt", lines)


@given(datasets, styles)
def test_the_three_formats_agree(tmp_path_factory, dataset, style):
    counts = []
    for write in (as_coco, as_voc, as_yolo):
        root = tmp_path_factory.mktemp("dataset")
        write(root, dataset, style)
        for stem in dataset:
            Image.new("RGB", (WIDTH, HEIGHT)).save(style.on_disk(root / "images" / f"{stem}{style.suffix}"))
        read = {
            unicodedata.normalize("NFC", image.path.stem): [
                (item.name, tuple(np.round(item.box, 3))) for item in image.objects
            ]
            for image in read_annotations(root).images
        }
        assert read == dataset
        splits = {"all": read_leniently(root, None)}
        assert not list(find_problems(splits))
        counts.append(count(splits))
    assert counts[0] == counts[1] == counts[2]


@pytest.mark.parametrize(
    ("name", "listed", "cause"),
    [("Unknown", ["a"], "['Unknown', 'unknown']"), ("cat", [" "], "lists no images")],
)
def test_check_finds_what_training_would_refuse(tmp_path, name, listed, cause):
    write_voc(tmp_path, {"a": voc_xml([(name, (1, 1, 9, 9))])}, listed)
    assert cause in run(PROB, "check", tmp_path, ok=False).stdout


def test_a_terminal_without_accents_is_no_fault(tmp_path):
    write_voc(tmp_path, {"a": voc_xml([("crème", (1, 1, 9, 9))])})
    ascii_only = ["LC_ALL=C", "PYTHONUTF8=0", "PYTHONCOERCECLOCALE=0"]
    assert "me " in run("env", *ascii_only, PROB, "check", tmp_path).stdout
