"""Pictures of detections."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torchvision.ops import nms

from ..datasets.records import ImageRecord
from ..evaluation.matching import Detections
from ..files import write_atomically

_TILE = 288
_COLUMNS = 4
_GAP = 6
_MIN_KNOWN_SCORE, _MIN_UNKNOWN_SCORE = 0.2, 0.35


def _worth_showing(detections: Detections, unknown_label: int) -> Detections:
    """Confident boxes, one for each object, with a known class ahead of unknown."""
    thresholds = np.where(detections.labels == unknown_label, _MIN_UNKNOWN_SCORE, _MIN_KNOWN_SCORE)
    confident = detections.take(detections.scores >= thresholds)
    priority = confident.scores + (confident.labels != unknown_label)
    return confident.take(nms(torch.from_numpy(confident.boxes), torch.from_numpy(priority), 0.3).numpy())


def draw_grid(path: Path, images: Sequence[ImageRecord], detections: Detections, dataset_meta: dict) -> None:
    """Save the first images of a dataset side by side, with their confident detections."""
    names, palette = dataset_meta["classes"], dataset_meta["palette"]
    font, step = ImageFont.load_default(15), _TILE + _GAP
    rows = -(-len(images) // _COLUMNS)
    grid = Image.new("RGB", (_COLUMNS * step - _GAP, rows * step - _GAP), "white")
    for index, record in enumerate(images):
        with Image.open(record.path) as image:
            tile = image.convert("RGB").resize((_TILE, _TILE))
        draw = ImageDraw.Draw(tile)
        shown = _worth_showing(detections.take(detections.images == index), len(names) - 1)
        boxes = shown.boxes * np.tile([_TILE / record.width, _TILE / record.height], 2)
        for label, box in zip(shown.labels, boxes.tolist(), strict=True):
            draw.rectangle(box, outline=palette[label], width=2)
            corner = (np.clip(box[0], 2, _TILE - font.getlength(names[label]) - 2), max(box[1] - 17, 0))
            draw.text(
                corner, names[label], fill=palette[label], font=font, stroke_width=2, stroke_fill="black"
            )
        grid.paste(tile, (index % _COLUMNS * step, index // _COLUMNS * step))
    content = io.BytesIO()
    grid.save(content, "PNG")
    write_atomically(path, content.getvalue())
