"""Generated scenes: flat shapes on textured ground, written as a COCO dataset."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..formats.coco_writing import writing_coco

SIZE = 96
_OVERSAMPLING = 3  # for smooth edges


def _star(corners: int, inner_radius: float = 1.0) -> np.ndarray:
    """A polygon whose every second corner is drawn in to ``inner_radius``."""
    angles = np.arange(corners) * 2 * np.pi / corners
    radii = np.where(np.arange(corners) % 2, inner_radius, 1.0)
    return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], axis=1)


def _cross() -> np.ndarray:
    arm = np.array([1 + 3j, 1 + 1j, 3 + 1j])
    corners = np.concatenate([arm * (-1j) ** turn for turn in range(4)])
    return np.stack([corners.real, corners.imag], axis=1)


# A class is an outline and nothing else: colour, size and place are random for all.
OUTLINES = {
    "disc": _star(40),
    "triangle": _star(3),
    "cross": _cross(),
    "square": np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
    "star": _star(10, inner_radius=0.45),
    "diamond": _star(4),
}


def _ground(rng: np.random.Generator) -> Image.Image:
    """Muted blotches, stripes and grain."""
    blotches = Image.fromarray(rng.integers(0, 256, (*rng.integers(3, 9, 2), 3), dtype=np.uint8))
    pixels = 0.22 * (np.asarray(blotches.resize((SIZE, SIZE), Image.Resampling.BICUBIC)) - 128.0)
    rows, columns = np.mgrid[:SIZE, :SIZE]
    angle, frequency = rng.uniform(0, np.pi), rng.uniform(0.4, 1.4)
    stripes = rng.uniform(4, 16) * np.sin(frequency * (rows * np.sin(angle) + columns * np.cos(angle)))
    pixels += (rng.uniform(60, 130) + stripes + rng.normal(0, 7, (SIZE, SIZE)))[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _free_places(rng: np.random.Generator, count: int) -> list[tuple[int, int, int, int]]:
    """``count`` boxes (x, y, width, height) that do not overlap."""
    while True:
        boxes: list[tuple[int, int, int, int]] = []
        for _ in range(50):
            width, height = (round(side) for side in rng.uniform(16, 32) * rng.uniform(0.9, 1.1, 2))
            x, y = int(rng.integers(SIZE - width + 1)), int(rng.integers(SIZE - height + 1))
            if all(x >= u + w or u >= x + width or y >= v + h or v >= y + height for u, v, w, h in boxes):
                boxes.append((x, y, width, height))
            if len(boxes) == count:
                return boxes


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[str, tuple[int, int, int, int]]]]:
    """An image with three to five objects, and each one's class and box (x, y, width, height)."""
    image = _ground(rng)
    objects = []
    for x, y, width, height in _free_places(rng, int(rng.integers(3, 6))):
        name = str(rng.choice(list(OUTLINES)))
        outline = OUTLINES[name] - OUTLINES[name].min(0)
        canvas = (width * _OVERSAMPLING, height * _OVERSAMPLING)
        mask = Image.new("L", canvas)
        ImageDraw.Draw(mask).polygon((outline / outline.max(0) * canvas).ravel().tolist(), fill=255)
        colour = rng.permutation([rng.integers(200, 256), rng.integers(40, 256), rng.integers(0, 160)])
        image.paste(tuple(colour.tolist()), (x, y, x + width, y + height), mask.reduce(_OVERSAMPLING))
        objects.append((name, (x, y, width, height)))
    return image, objects


def write_scenes(root: Path, counts: Mapping[str, int], seed: int) -> None:
    """Write ``counts[split]`` scenes for each split. Splits share no scenes, and finished ones are kept."""
    for split, count in counts.items():
        annotation_file = root / "annotations" / f"instances_{split}.json"
        if annotation_file.exists():
            continue
        rng = np.random.default_rng([seed, *split.encode()])
        (root / split).mkdir(parents=True, exist_ok=True)
        with writing_coco(annotation_file, list(OUTLINES), {}) as coco:
            for image_id in range(1, count + 1):
                image, objects = draw_scene(rng)
                file_name = f"{image_id:05}.png"
                image.save(root / split / file_name, compress_level=0)
                coco.add_image(image_id, file_name, SIZE, SIZE)
                for name, (x, y, width, height) in objects:
                    coco.add_box(list(OUTLINES).index(name), (x, y, x + width, y + height))
