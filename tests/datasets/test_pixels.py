"""Pictures as a viewer shows them, and the same for `check`, training and `detect`."""

import io
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine import init_default_scope
from PIL import Image
from support import prob, read, write_photo

from prob_owod.datasets.dataset import OWODDataset
from prob_owod.datasets.images.pixels import as_pixels, decoded_size, read_pixels, upright_size
from prob_owod.errors import InputError

RGB = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(256, size=(3, 4, 3), dtype=np.uint8)).resize((96, 64))
)
GREY = np.tile(np.arange(256, dtype=np.uint8), (8, 1))
# What a camera stores for each EXIF orientation, from the upright picture.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(RGB, -1),
}


def seen(path):
    """In RGB, after checking that every reader agrees."""
    pixels = read_pixels(path)
    assert upright_size(path) == decoded_size(path) == pixels.shape[1::-1]
    return pixels[..., ::-1].astype(int)


@pytest.mark.parametrize("suffix", [".jpg", ".jfif", ".png", ".tif", ".webp", ".avif", ".HEIC"])
def test_every_orientation_in_every_format(suffix, tmp_path):
    for orientation, stored in STORED.items():
        exif, path = Image.Exif(), tmp_path / f"{orientation}{suffix}"
        exif[0x0112] = orientation
        Image.fromarray(stored).save(path, exif=exif.tobytes(), **{"quality": 95} if suffix != ".tif" else {})
        assert np.abs(seen(path) - RGB).mean() < 4
        assert np.array_equal(as_pixels(Image.open(path)), read_pixels(path))


def test_photos_have_the_pixels_that_opencv_gives(shared):
    for path in sorted((shared / "data/voc2007_sample").rglob("*.jpg"))[:10]:
        assert np.array_equal(read_pixels(path), cv2.imread(path))


@pytest.mark.parametrize(
    "levels",
    [
        *(GREY.astype(np.uint16) << shift for shift in (0, 2, 4, 6, 8)),
        GREY.astype(np.float32) / 255,
        GREY.astype(np.float32) * 7 - 300,
        GREY.astype(np.int32) * 10**4,
    ],
    ids=lambda levels: f"{levels.dtype}-{levels.max()}",
)
def test_deep_and_float_pictures_span_black_to_white(levels, tmp_path):
    Image.fromarray(levels).save(tmp_path / "a.tif")
    assert (seen(tmp_path / "a.tif") == GREY[..., None]).all()


def test_values_that_are_not_finite_do_not_spoil_the_rest():
    levels = np.array([[np.nan, -np.inf, 10, 20, 30, np.inf]], np.float32)
    assert as_pixels(Image.fromarray(levels))[0, :, 0].tolist() == [0, 0, 0, 128, 255, 255]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L"])
def test_what_is_transparent_is_white(mode, tmp_path):
    hidden = np.zeros((4, 8), np.uint8)
    hidden[:, 4:] = 100
    image = Image.fromarray(hidden).convert(mode)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(np.where(hidden, 0, 255).astype(np.uint8)))
    image.save(tmp_path / "a.png", **{} if mode.endswith("A") else {"transparency": image.getpixel((7, 0))})
    assert seen(tmp_path / "a.png")[0, [0, 7]].tolist() == [[0] * 3, [255] * 3]


@given(
    st.sampled_from([{}, {"progressive": True}, {"restart_marker_rows": 1}]), st.integers(0, 99), st.data()
)
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(tmp_path_factory, options, seed, data):
    path = write_photo(tmp_path_factory.mktemp("jpeg") / "a.jpg", seed, **options)
    whole, content = seen(path), path.read_bytes()
    path.write_bytes(content[:-2])
    assert (seen(path) == whole).all()
    at_markers = [
        found.start() + shift for found in re.finditer(rb"\xff[^\0\xd9]", content) for shift in (0, 2)
    ]
    for cut in (data.draw(st.integers(0, len(content) - 20)), *at_markers):
        path.write_bytes(content[:cut])
        for reader in (read_pixels, decoded_size):
            with pytest.raises(InputError, match="not a readable image"):
                reader(path)


def test_training_reads_what_check_passes(tmp_path):
    init_default_scope("mmdet")
    jpeg = io.BytesIO()
    Image.fromarray(RGB).save(jpeg, "JPEG")
    (tmp_path / "unended.jpg").write_bytes(jpeg.getvalue()[:-2])
    Image.fromarray(RGB).save(tmp_path / "phone.HEIC")
    Image.fromarray(GREY.astype(np.float32) / 255).save(tmp_path / "float.tif")
    Image.fromarray(RGB).save(tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(RGB)] * 2)
    for path in list(tmp_path.iterdir()):
        path.with_suffix(".txt").write_text("0 .5 .5 .2 .2")
    (tmp_path / "classes.txt").write_text("cup")
    assert "stack.tif has 3 pages" in prob("check", tmp_path, "--json", tmp_path / "report.json").stdout
    assert read(tmp_path / "report.json")["boxes"] == 4
    dataset = OWODDataset([["cup"]], str(tmp_path), pipeline=[{"type": "LoadImageFromFile"}])
    assert len(dataset) == 4
    for item in (dataset[index] for index in range(4)):
        assert np.array_equal(item["img"], read_pixels(item["record"].path))
