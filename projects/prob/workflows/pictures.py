"""Pictures of detections."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..datasets.records import ImageRecord
from ..evaluation.matching import Detections
from ..files import write_atomically
from .selection import worth_showing

_TILE = 288
_COLUMNS = 4
_GAP = 6


def with_boxes(
    image: Image.Image, size: tuple[int, int], shown: Detections, dataset_meta: dict
) -> Image.Image:
    """A copy of ``image`` at ``size``, with named boxes. The first box is on top."""
    names, palette = dataset_meta["classes"], dataset_meta["palette"]
    picture = image.convert("RGB").resize(size)
    draw, stroke = ImageDraw.Draw(picture), max(round(max(size) / 400), 2)
    font_size = 7 * stroke + 1
    font = ImageFont.load_default(font_size)
    boxes = shown.boxes * np.tile(np.divide(size, image.size), 2)
    for label, box in zip(shown.labels[::-1], boxes[::-1].tolist(), strict=True):
        draw.rectangle(box, outline=palette[label], width=stroke)
        left = np.clip(box[0], stroke, size[0] - font.getlength(names[label]) - stroke)
        corner = (left, max(box[1] - font_size - stroke, 0))
        draw.text(corner, names[label], fill="white", font=font, stroke_width=stroke, stroke_fill="black")
    return picture


def save_picture(path: Path, picture: Image.Image) -> None:
    content = io.BytesIO()
    picture.save(content, Image.registered_extensions()[path.suffix.lower()], quality=90)
    write_atomically(path, content.getvalue())


def draw_grid(path: Path, images: Sequence[ImageRecord], detections: Detections, dataset_meta: dict) -> None:
    """Save the first images of a dataset side by side, with their confident detections."""
    step = _TILE + _GAP
    rows = -(-len(images) // _COLUMNS)
    grid = Image.new("RGB", (_COLUMNS * step - _GAP, rows * step - _GAP), "white")
    for index, record in enumerate(images):
        found = detections.take(detections.images == index)
        shown = found.take(worth_showing(found, len(dataset_meta["classes"]) - 1))
        with Image.open(record.path) as image:
            tile = with_boxes(image, (_TILE, _TILE), shown, dataset_meta)
        grid.paste(tile, (index % _COLUMNS * step, index // _COLUMNS * step))
    save_picture(path, grid)
