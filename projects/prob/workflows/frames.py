"""Photos and the frames of videos, one at a time."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.pixels import read_pixels, save_pixels
from ..errors import InputError
from .detect_files import is_video

_USUAL_RATE = 30  # frames in a second, for a video that does not say


class Frame(NamedTuple):
    name: Path
    path: Path  # of an image file
    pixels: np.ndarray
    timing: dict[str, float]  # in a video


def count_frames(files: Mapping[Path, Path], per_second: float) -> int:
    """About as many as ``read_frames`` gives."""
    videos = (cv2.VideoCapture(str(path)) for path in files.values() if is_video(path))
    frames = sum(
        math.ceil(video.get(cv2.CAP_PROP_FRAME_COUNT) / _step(video, per_second)) for video in videos
    )
    return frames + sum(not is_video(path) for path in files.values())


def read_frames(
    files: Mapping[Path, Path], per_second: float, frame_folder: Path, failures: list[str]
) -> Iterator[Frame]:
    """A video's frames are saved, for labelling and teaching. An unreadable file joins ``failures``."""
    for name, path in files.items():
        try:
            if not is_video(path):
                yield Frame(name, path, read_pixels(path), {})
                continue
            for index, seconds, pixels in _sample(path, per_second):
                frame_name = name / f"{index:06}.jpg"
                save_pixels(frame_folder / frame_name, pixels)
                yield Frame(
                    frame_name, frame_folder / frame_name, pixels, {"frame": index, "seconds": seconds}
                )
        except InputError as error:
            failures.append(str(error))


def _step(video: cv2.VideoCapture, per_second: float) -> int:
    return max(round((video.get(cv2.CAP_PROP_FPS) or _USUAL_RATE) / per_second), 1) if per_second else 1


def _sample(path: Path, per_second: float) -> Iterator[tuple[int, float, np.ndarray]]:
    video = cv2.VideoCapture(str(path))
    step, promised = _step(video, per_second), video.get(cv2.CAP_PROP_FRAME_COUNT)
    for index in itertools.count():
        if not video.grab():
            break
        if index % step == 0:
            yield index, round(video.get(cv2.CAP_PROP_POS_MSEC) / 1000, 3), video.retrieve()[1]
    if index == 0 or index < 0.9 * promised - 2:  # a header's count is often an estimate
        raise InputError(f"{path} is damaged or cut short: {index} frames could be read")
