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


def shrunk(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    scale = longest_side / max(pixels.shape[:2])
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) if scale < 1 else pixels


def encoded(pixels: np.ndarray, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """With none of the original's metadata, such as where it was taken."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def save_pixels(path: Path, pixels: np.ndarray) -> None:
    write_atomically(path, encoded(pixels, path.suffix))
