"""Shrink a box to the pixels whose colours set it apart. Features blur across patches, and colours do not."""

import cv2
import numpy as np

_BIN_WIDTHS = np.array([32, 12, 12], np.uint8)  # in Lab
_BINS = tuple(255 // _BIN_WIDTHS.astype(int) + 1)


def tighten(image: np.ndarray, boxes: np.ndarray, margin: int, tail: float = 0.03) -> np.ndarray:
    """Compare each box's colours with those within ``margin`` pixels around it.

    ``image`` is 8-bit BGR, and ``boxes`` are corners as fractions of it, (n, 4), as are the results. A share
    ``tail`` of the pixels that stand out may stay outside each side.
    """
    binned = cv2.cvtColor(image, cv2.COLOR_BGR2LAB) // _BIN_WIDTHS
    colours = np.ravel_multi_index(tuple(binned.transpose(2, 0, 1)), _BINS)
    scale = np.array(colours.shape[::-1] * 2)
    corners = (boxes * scale).round().astype(int)
    for row, (left, top, right, bottom) in enumerate(corners.tolist()):
        inside = colours[top:bottom, left:right]
        near = colours[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
        within, around = (np.bincount(part.ravel(), minlength=np.prod(_BINS)) for part in (inside, near))
        around -= within
        own, other = within / inside.size, around / (around.sum() or 1)
        evidence = (((own - other).clip(min=0) / (own + other + 1e-9)) ** 2)[inside]
        if evidence.any():
            for axis, start in enumerate((left, top)):
                running = evidence.sum(axis).cumsum()
                first, last = np.searchsorted(running / running[-1], [tail, 1 - tail])
                corners[row, axis::2] = start + first, start + last + 1
    return corners / scale
