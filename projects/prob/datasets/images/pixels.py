"""Every picture is decoded here, by Pillow, as a viewer shows it: upright, in 8 bits, and on a white page."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import register_heif_opener

from ...errors import InputError
from ...files import refuse_oversized, write_atomically

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif", ".avif", ".gif", ".jp2", ".pgm", ".ppm", ".pnm"),
)
MOST_PIXELS = 250 * 10**6  # a phone's largest photo has 200 million
MOST_IMAGE_BYTES = 2 * 10**9
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "JPEG2000", "PPM")
_END_OF_JPEG, _PROGRESSIVE_FRAME = b"\xff\xd9", b"\xff\xc2"
# The number of components, their tables, the first and the last coefficient, and the bits still to come.
_SCAN_HEADER = re.compile(rb"\xff\xda\x00.(\x01.{5}|\x02.{7}|\x03.{9}|\x04.{11})", re.S)
_ARBITRARY_DATA = b"".join(bytes([*range(0x55, 0xFF), 0xFF, restart]) for restart in range(0xD0, 0xD8))

register_heif_opener()


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _opened(path) as image:
        return _upright_size(image)


def decoded_size(path: Path) -> tuple[int, int]:
    """The same, but refusing every file that ``read_pixels`` refuses."""
    with _opened(path) as image:
        size = _upright_size(image)
        image.draft("L", (1, 1))  # a JPEG at an eighth of its size
        _loaded(image, path)
        return size


def read_pixels(path: Path) -> np.ndarray:
    """(height, width, 3), uint8 BGR, as MMDetection's pipelines take it."""
    with _opened(path) as image:
        return as_pixels(_loaded(image, path))


def unread_pages(path: Path) -> str | None:
    """A note on a stack or an animation. A JPEG's further images are previews and depth maps."""
    if path.suffix.lower() not in (".tif", ".tiff", ".gif", ".webp"):
        return None
    with _opened(path) as image:
        pages = getattr(image, "n_frames", 1)
    return f"{path} has {pages:,} pages or frames, and only the first is used." if pages > 1 else None


def is_picture(path: Path | str) -> bool:
    """By its content, whatever its name."""
    try:
        upright_size(Path(path))
    except InputError:
        return False
    return True


def as_pixels(image: Image.Image) -> np.ndarray:
    """What ``read_pixels`` gives, for an image that is open already."""
    image.load()
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_in_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    content = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", "BGR")
    return np.frombuffer(bytearray(content), np.uint8).reshape(image.height, image.width, 3)


def as_image(pixels: np.ndarray) -> Image.Image:
    """From uint8 BGR, (height, width, 3)."""
    return Image.frombytes("RGB", pixels.shape[1::-1], np.ascontiguousarray(pixels).data, "raw", "BGR")


def size_within(pixels: np.ndarray, longest_side: int) -> tuple[int, int]:
    """Width and height, which are never more than the image's own."""
    height, width = pixels.shape[:2]
    scale = min(longest_side / max(height, width), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def encoded(image: Image.Image, suffix: str = ".jpg", quality: int = 95) -> bytes:
    """The bytes of a file with that suffix."""
    content = io.BytesIO()
    image.save(content, Image.registered_extensions()[suffix.lower()], quality=quality)
    return content.getvalue()


def save_image(path: Path, image: Image.Image, quality: int = 95) -> None:
    """In the format of the path's suffix, whole or not at all."""
    write_atomically(path, encoded(image, path.suffix, quality))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        refuse_oversized(path, MOST_IMAGE_BYTES)
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise InputError(
                    f"{path} is {image.width} x {image.height}, and the limit is "
                    f"{MOST_PIXELS // 10**6} million pixels. Shrink it."
                )
            yield image
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image ({' '.join(str(error).split())})") from error


def _orientation(image: Image.Image) -> int:
    """Pillow turns a TIFF by itself."""
    return 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _orientation(image) in (5, 6, 7, 8) else image.size


def _loaded(image: Image.Image, path: Path) -> Image.Image:
    try:
        image.load()
    except OSError:
        if not isinstance(image, JpegImageFile) or not (
            completed := _without_end_marker(path.read_bytes(), image)
        ):
            raise
        return completed
    return image


def _without_end_marker(content: bytes, header: JpegImageFile) -> Image.Image | None:
    """Some cameras leave out a JPEG's end marker. Every pixel is there if none depends on what follows."""
    if "progressive" in header.info:  # then it may also be cut between two scans
        scans = _SCAN_HEADER.findall(content, content.rfind(_PROGRESSIVE_FRAME))
        final = sum(scan[0] * (scan[-2] - scan[-3] + 1) for scan in scans if scan[-1] % 16 == 0)
        if final < 64 * header.layers:
            return None
    image, other = (Image.open(io.BytesIO(content + more + _END_OF_JPEG)) for more in (b"", _ARBITRARY_DATA))
    return image if image.tobytes() == other.tobytes() else None


def _in_8_bits(levels: np.ndarray) -> np.ndarray:
    """Cameras keep 10, 12 or 14 bits in 16. Floats are from 0 to 1, and anything else spans its own range."""
    if levels.dtype.kind != "f" and levels.min() >= 0 and (bits := int(levels.max()).bit_length()) <= 16:
        return (levels >> max(bits + bits % 2 - 8, 0)).astype(np.uint8)
    finite = levels[np.isfinite(levels)]
    black, white = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    if black >= 0 and white <= 1:
        black, white = 0, 1
    fractions = (levels.astype(np.float32) - black) / (white - black or 1)
    return (255 * np.nan_to_num(fractions).clip(0, 1)).round().astype(np.uint8)
