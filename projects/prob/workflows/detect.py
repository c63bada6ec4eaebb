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
from ..datasets.pixels import save_image, size_within
from ..files import path_from, write_atomically, writing_atomically
from ..outputs import DETECTIONS_FILE, FRAMES, LABELLING_FILE, PAGE_FILE, PICTURES, TASKS_FILE, WRITTEN_BY
from . import label_studio
from .detect_files import Sources, detect_outputs, picture_name
from .detector import Detector
from .frames import Frame, count_frames, read_frames
from .pictures import with_boxes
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
) -> Counter[str]:
    """Returns the number of boxes by class. What could not be read joins ``sources.problems``."""
    header = coco_header(detector.classes, {"description": WRITTEN_BY})
    counts, images = Counter[str](), list[dict]()
    review, total = Review(detector.classes), count_frames(sources.files, per_second)
    document_root = label_studio.document_root(sources, out) if for_label_studio else None
    out, waiting = Path(os.path.abspath(out)), deque[Frame]()  # noqa: PTH100

    def pixels() -> Iterator[np.ndarray]:
        for frame in read_frames(sources, per_second):
            waiting.append(frame)  # until the detector has done its batch
            yield frame.pixels

    with (
        detect_outputs(out).replacing(last=DETECTIONS_FILE) as staging,
        writing_atomically(staging / DETECTIONS_FILE) as coco_file,
    ):
        coco_file.write(f'{json.dumps(header).removesuffix("}")}, "annotations": '.encode())
        with ExitStack() as lists:
            boxes = lists.enter_context(_json_list(coco_file))
            if document_root:
                tasks = lists.enter_context(
                    _json_list(lists.enter_context(writing_atomically(staging / TASKS_FILE)))
                )
                write_atomically(staging / LABELLING_FILE, label_studio.labelling_config(detector.classes))
            for sighting in tracked(detector.look(pixels()), "Detecting", total):
                frame = waiting.popleft()
                if frame.jpeg:
                    write_atomically(staging / FRAMES / frame.name, frame.jpeg)
                path = sources.files.get(frame.name, out / FRAMES / frame.name)
                height, width = frame.pixels.shape[:2]
                image = coco_image(len(images) + 1, frame.name.as_posix(), width, height)
                image.update(frame.timing, file_size=len(frame.jpeg) or path.stat().st_size)
                way = f"{FRAMES}/{frame.name.as_posix()}" if frame.jpeg else path_from(out.resolve(), path)
                images.append({**image, "path": way})
                found = sighting.raw if raw else sighting.shown
                _add_boxes(boxes, len(images), found)
                counts.update(detector.classes[label] for label in found.labels)
                if document_root:
                    served = path.relative_to(document_root)
                    tasks.append(label_studio.task(served, width, height, sighting.shown, detector.classes))

                picture = with_boxes(
                    sighting, size_within(frame.pixels, _PICTURE_SIDE), detector.model.dataset_meta
                )
                save_image(staging / PICTURES / picture_name(frame.name), picture, quality=90)
                review.add(image, path, sighting, picture)
        coco_file.write(f', "images": {json.dumps(images, indent=1)}}}\n'.encode())
        review.save(staging / PAGE_FILE)
    return counts
