"""Run a model on photos and videos, and write what it found."""

import json
import os
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from mmengine.structures import InstanceData

from ..datasets.coco_writing import coco_box, coco_header, coco_image
from ..datasets.pixels import size_within
from ..files import write_atomically, write_json, writing_atomically
from . import label_studio
from .detect_files import (
    DETECTIONS_FILE,
    FRAMES,
    LABELLING_FILE,
    PAGE_FILE,
    PICTURES,
    TASKS_FILE,
    WRITTEN_BY,
    Sources,
)
from .detector import Detector
from .frames import Frame, count_frames, read_frames
from .pictures import save_picture, with_boxes
from .predict import tracked
from .review import Review

_PICTURE_SIDE = 1600


class _JsonList:
    """Written an item at a time, so that memory does not grow with the photos."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.length = file, 0

    def append(self, item: Any) -> None:
        self.file.write(f"{',' if self.length else ''}\n{json.dumps(item)}".encode())
        self.length += 1


@contextmanager
def _json_list(file: BinaryIO) -> Iterator[_JsonList]:
    file.write(b"[")
    yield _JsonList(file)
    file.write(b"\n]")


def _add_boxes(boxes: _JsonList, image_id: int, found: InstanceData) -> None:
    columns = (found.labels, found.bboxes, found.scores, found.objectness)
    for label, box, score, objectness in zip(*(column.tolist() for column in columns), strict=True):
        boxes.append(
            {**coco_box(boxes.length + 1, image_id, label, box), "score": score, "objectness": objectness}
        )


def detect_files(
    detector: Detector,
    sources: Sources,
    out: Path,
    raw: bool = False,
    per_second: float = 2,
    for_label_studio: bool = False,
) -> tuple[Counter[str], list[str]]:
    """Returns the number of boxes by class, and a message for each file that could not be read."""
    header = coco_header(detector.classes, {"description": WRITTEN_BY})
    if not (out / DETECTIONS_FILE).exists():
        # Marks the folder as ours, so that a killed run's pictures do not block the next.
        write_json(out / DETECTIONS_FILE, {**header, "images": [], "annotations": []})
    counts, failures, images = Counter[str](), list[str](), list[dict]()
    review, total = Review(detector.classes), count_frames(sources.files, per_second)
    document_root = label_studio.document_root(sources, out)
    waiting = deque[Frame]()  # those that the detector has taken, for its batch

    def pixels() -> Iterator[np.ndarray]:
        for frame in read_frames(sources.files, per_second, out / FRAMES, failures):
            waiting.append(frame)
            yield frame.pixels

    with writing_atomically(out / DETECTIONS_FILE) as coco_file:
        coco_file.write(f'{json.dumps(header).removesuffix("}")}, "annotations": '.encode())
        with ExitStack() as lists:
            boxes = lists.enter_context(_json_list(coco_file))
            if for_label_studio:
                tasks = lists.enter_context(
                    _json_list(lists.enter_context(writing_atomically(out / TASKS_FILE)))
                )
                write_atomically(out / LABELLING_FILE, label_studio.labelling_config(detector.classes))
            for sighting in tracked(detector.look(pixels()), "Detecting", total):
                frame = waiting.popleft()
                height, width = frame.pixels.shape[:2]
                image = coco_image(len(images) + 1, frame.name.as_posix(), width, height) | frame.timing
                images.append({**image, "path": Path(os.path.relpath(frame.path, out)).as_posix()})
                found = sighting.raw if raw else sighting.shown
                _add_boxes(boxes, len(images), found)
                counts.update(detector.classes[label] for label in found.labels)
                if for_label_studio:
                    served = Path(os.path.relpath(frame.path, document_root))
                    tasks.append(label_studio.task(served, width, height, sighting.shown, detector.classes))

                picture = with_boxes(
                    sighting, size_within(frame.pixels, _PICTURE_SIDE), detector.model.dataset_meta
                )
                save_picture(out / PICTURES / frame.name, picture)
                review.add(image, frame.path, sighting, picture)
        coco_file.write(f', "images": {json.dumps(images, indent=1)}}}\n'.encode())
    review.save(out / PAGE_FILE)
    return counts, failures
