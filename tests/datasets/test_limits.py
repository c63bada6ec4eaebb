"""Input past a limit is refused by a process that may use 1 GB and 10 seconds. Real input is below them."""

import json
import struct
import zlib

import pytest
from PIL import Image
from support import PROB, run, voc_xml, write_voc

CAPS = ["env", "OPENBLAS_NUM_THREADS=1", "prlimit", f"--data={10**9}", "--cpu=10"]


def capped_check(path, ok=False):
    result = run(*CAPS, PROB, "check", path, ok=ok)
    assert "Traceback" not in result.stderr and "Warning" not in result.stderr
    return result.stdout + result.stderr


def grown(path, size):
    with path.open("ab") as file:
        file.truncate(size)
    return path


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT")
    )


def yolo(root, lines):
    (root / "classes.txt").write_text("cat")
    (root / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n" * lines)
    Image.new("RGB", (100, 80)).save(root / "a.png")
    return root


def test_files_that_are_too_large(tmp_path):
    assert "5,000 MB, and the limit is 4,000" in capped_check(grown(tmp_path / "huge.json", 5 * 10**9))
    voc = write_voc(tmp_path / "voc", {"a": voc_xml([]), "b": voc_xml([])})
    grown(voc / "Annotations/a.xml", 2 * 10**9)
    grown(voc / "JPEGImages/b.jpg", 3 * 10**9)
    output = capped_check(voc)
    assert (
        "a.xml has 2,000 MB, and the limit is 100" in output
        and "b.jpg has 3,000 MB, and the limit is 2,000" in output
    )


def test_too_many_pixels(tmp_path):
    (yolo(tmp_path, 1) / "a.png").write_bytes(png_header(50_000, 50_000))
    assert "a.png is 50000 x 50000, and the limit is 250 million pixels" in capped_check(tmp_path)


def test_a_phones_largest_photo_is_within_the_limit(tmp_path):
    (yolo(tmp_path, 1) / "a.png").unlink()
    Image.new("L", (16320, 12240)).save(tmp_path / "a.jpg")
    assert "Nothing stands in the way" in capped_check(tmp_path, ok=True)


@pytest.mark.parametrize("boxes", [10_000, 10_001])
def test_too_many_boxes_in_each_format(tmp_path, boxes):
    images, entry = [{"id": 1, "file_name": "a.png"}], {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    coco = {"images": images, "categories": [{"id": 1, "name": "cat"}], "annotations": [entry] * boxes}
    (tmp_path / "a.json").write_text(json.dumps(coco))
    voc = write_voc(tmp_path / "voc", {"a": voc_xml([("cat", (1, 1, 9, 9))] * boxes)})
    for data in (yolo(tmp_path, boxes), tmp_path / "a.json", voc):
        assert ("over 10,000 boxes" in capped_check(data, ok=boxes == 10_000)) == (boxes > 10_000)


def test_files_that_nest_or_expand_without_end(tmp_path):
    (tmp_path / "deep.json").write_text("[" * 10**6)
    assert "not valid JSON" in capped_check(tmp_path / "deep.json")
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    voc = write_voc(
        tmp_path / "voc", {"a": f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e10;</annotation>'}
    )
    assert "a.xml is not a usable annotation" in capped_check(voc)
