"""Images as upright BGR arrays, decoded as MMDetection's pipelines decode them."""

from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from ..files import write_atomically
from .records import upright_size


def read_pixels(path: Path) -> np.ndarray:
    upright_size(path)  # from the header alone, this refuses an image too large to decode
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path} is damaged or cut short")
    return pixels


def size_within(pixels: np.ndarray, longest_side: int) -> tuple[int, int]:
    """Width and height, which are never more than the image's own."""
    height, width = pixels.shape[:2]
    scale = min(longest_side / max(height, width), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def shrunk(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    return cv2.resize(pixels, size_within(pixels, longest_side), interpolation=cv2.INTER_AREA)


def encoded(pixels: np.ndarray, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """With none of the original's metadata, such as where it was taken."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def save_pixels(path: Path, pixels: np.ndarray) -> None:
    write_atomically(path, encoded(pixels, path.suffix))
