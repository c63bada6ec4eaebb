"""Photos and the frames of videos, one at a time."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...datasets.formats.records import Problem
from ...datasets.images.pixels import as_image, encoded, read_pixels, unread_pages
from ...errors import InputError, counted
from .sources import Sources, is_video

_USUAL_RATE = 30  # frames in a second, for a video that does not say
_ALONE = {"protocol_whitelist": "none"}  # a playlist in disguise may open no other file or host
_TOLERANCE = 0.002  # seconds; some containers round their timestamps to milliseconds


class Frame(NamedTuple):
    """A decoded photo, or one frame of a video."""

    name: Path
    pixels: np.ndarray
    timing: Mapping[str, float] = {}  # in a video
    jpeg: bytes = b""  # a video's frame is saved, for labelling and teaching


def count_frames(files: Mapping[Path, Path], per_second: float) -> int:
    """About as many as ``read_frames`` gives."""
    total = 0
    for path in filter(is_video, files.values()):
        with suppress(InputError), _opened(path) as (container, stream):
            total += math.ceil(_seconds_promised(container, stream) * (per_second or _rate(stream)))
    return total + sum(not is_video(path) for path in files.values())


def read_frames(sources: Sources, per_second: float) -> Iterator[Frame]:
    """A file that cannot be read joins ``sources.problems``."""
    for name, path in sources.files.items():
        try:
            if not is_video(path):
                yield Frame(name, read_pixels(path))
                if note := unread_pages(path):
                    sources.problems.append(Problem(path, note, fatal=False))
                continue
            for index, seconds, pixels in _sample(path, per_second):
                jpeg = encoded(as_image(pixels))
                # With its content in its name, a saved review can never come to mean another video's frame.
                frame_name = name / f"{index:06}-{hashlib.sha256(jpeg).hexdigest()[:10]}.jpg"
                yield Frame(frame_name, pixels, {"frame": index, "seconds": round(seconds, 3)}, jpeg)
        except InputError as error:
            sources.problems.append(Problem(path, str(error)))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    # Before version 19, a title that is no UTF-8 would stop it.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=_ALONE, **lenient) as container,
        ):
            stream = container.streams.best("video")
            if not (stream and stream.codec_context):
                raise InputError(f"{path} holds no video of a kind that can be read")
            stream.codec_context.thread_type = "AUTO"
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} is damaged or cut short ({error.strerror})") from error


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or _USUAL_RATE)


def _seconds_promised(container: Any, stream: Any) -> float:
    """By the header. FFmpeg shortens the duration of an AVI file that is cut short, but not its count."""
    return (
        stream.frames / _rate(stream) if container.format.name == "avi" else (container.duration or 0) / 1e6
    )


def _sample(path: Path, per_second: float) -> Iterator[tuple[int, float, np.ndarray]]:
    """The index, time and upright pixels of the first frame from each multiple of ``1 / per_second`` on."""
    start, last_tick = None, -1
    with _opened(path) as (container, stream):
        for index, frame in enumerate(_decoded(path, container, stream)):
            time = index / _rate(stream) if frame.time is None else frame.time
            start = time if start is None else start
            tick = math.floor((time - start + _TOLERANCE) * per_second) if per_second else index
            if tick != last_tick:
                pixels = np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
                yield index, time - start, np.ascontiguousarray(pixels)
            last_tick = tick


def _decoded(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    """Every frame that can be read. Raises after the last if some could not."""
    import av

    frames, broken, end = 0, 0, 0.0
    for packet in container.demux():  # the sound too, since it may outlast the pictures
        if (stamp := packet.pts or packet.dts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        try:
            decoded = packet.decode() if packet.stream.index == stream.index else []
        except av.InvalidDataError:
            broken, decoded = broken + 1, []
        frames += len(decoded)
        yield from decoded
    if broken or not frames or end < 0.9 * _seconds_promised(container, stream):
        raise InputError(f"{path} is damaged or cut short: {counted(frames, 'frame')} could be read")
