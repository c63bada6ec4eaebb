"""Pseudo-labels on disk, for those that take hours to make."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..files import check_format_version, file_digest, write_atomically

FORMAT_VERSION = 1
_STEPS, _LEVELS = 512, 255  # of a corner across the photo, and of a confidence
Labels = tuple[Tensor, Tensor]  # corners as fractions of the photo, (n, 4), and confidences, (n,)


def photo_key(path: Path) -> str:
    """By content, since two datasets may give their photos the same names."""
    return file_digest(path).hex()[:16]


def write_labels(path: Path, labels: Mapping[str, Labels]) -> None:
    """``labels`` go by ``photo_key``."""
    boxes, confidences = (torch.cat(column).numpy() for column in zip(*labels.values(), strict=True))
    np.savez_compressed(
        content := io.BytesIO(),
        format_version=FORMAT_VERSION,
        photos=list(labels),
        counts=[len(item) for item, _ in labels.values()],
        boxes=(boxes * _STEPS).round().astype(np.uint16),
        confidences=(confidences.clip(max=1) * _LEVELS).round().astype(np.uint8),
    )
    write_atomically(path, content.getvalue())


def read_labels(path: Path) -> dict[str, Labels]:
    """What ``write_labels`` wrote."""
    try:
        with np.load(path) as file:
            version, photos, counts = (file[key].tolist() for key in ("format_version", "photos", "counts"))
            boxes, confidences = (
                torch.from_numpy(file[key] / unit).float().split(counts)
                for key, unit in (("boxes", _STEPS), ("confidences", _LEVELS))
            )
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is no file of pseudo-labels ({error}). `prob pseudo-label` makes one."
        ) from error
    check_format_version(path, version, FORMAT_VERSION)
    return dict(zip(photos, zip(boxes, confidences, strict=True), strict=True))
