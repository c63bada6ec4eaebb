"""Pictures of detections."""

import base64
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..datasets.formats.records import ImageRecord
from ..datasets.images.pixels import as_image, encoded, save_image
from ..inference.datasets import predict_images
from ..inference.detector import Detector
from ..inference.results import ImageResult

_TILE = 288
_COLUMNS = 4
_GAP = 6


def with_boxes(result: ImageResult, size: tuple[int, int], dataset_meta: dict) -> Image.Image:
    """The image at ``size``, with named boxes. The first box is on top."""
    names, palette = dataset_meta["classes"], dataset_meta["palette"]
    image, shown = as_image(result.pixels), result.pred_instances
    picture = image.resize(size, reducing_gap=1.5)
    draw, stroke = ImageDraw.Draw(picture), max(round(max(size) / 400), 2)
    font_size = 7 * stroke + 1
    font = ImageFont.load_default(font_size)
    boxes = shown.bboxes.numpy() * np.tile(np.divide(size, image.size), 2)
    for label, box in zip(shown.labels.tolist()[::-1], boxes[::-1].tolist(), strict=True):
        draw.rectangle(box, outline=palette[label], width=stroke)
        left = np.clip(box[0], stroke, size[0] - font.getlength(names[label]) - stroke)
        corner = (left, max(box[1] - font_size - stroke, 0))
        draw.text(corner, names[label], fill="white", font=font, stroke_width=stroke, stroke_fill="black")
    return picture


def draw_grid(path: Path, images: Sequence[ImageRecord], detector: Detector) -> None:
    """Save the images side by side, with their confident detections."""
    step = _TILE + _GAP
    rows = -(-len(images) // _COLUMNS)
    grid = Image.new("RGB", (_COLUMNS * step - _GAP, rows * step - _GAP), "white")
    for index, result in enumerate(predict_images(detector, images)):
        tile = with_boxes(result, (_TILE, _TILE), detector.model.dataset_meta)
        grid.paste(tile, (index % _COLUMNS * step, index // _COLUMNS * step))
    save_image(path, grid)


def thumbnail(pixels: np.ndarray, box: Sequence[float], side: int, margin: float) -> str:
    """A JPEG data URL of the box, outlined, with ``margin`` times its longer side around it."""
    x1, y1, x2, y2 = box
    reach = max(margin * max(x2 - x1, y2 - y1), 2)
    height, width = pixels.shape[:2]
    left, top = int(np.clip(x1 - reach, 0, width - 1)), int(np.clip(y1 - reach, 0, height - 1))
    crop = pixels[top : max(int(y2 + reach), top + 1), left : max(int(x2 + reach), left + 1)]
    scale = side / max(crop.shape[:2])
    size = [max(round(length * scale), 1) for length in crop.shape[1::-1]]
    crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    corners = [(round((x - left) * scale), round((y - top) * scale)) for x, y in ((x1, y1), (x2, y2))]
    cv2.rectangle(crop, corners[0], corners[1], (0, 220, 255), max(side // 100, 1))
    return data_url(as_image(crop))


def data_url(image: Image.Image) -> str:
    """The picture as a JPEG inside a page."""
    return f"data:image/jpeg;base64,{base64.b64encode(encoded(image, quality=75)).decode()}"
