"""Run a model on photos and videos, and write what it found."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ...datasets.formats.coco_writing import writing_coco
from ...datasets.images.pixels import save_image, size_within
from ...files import json_list, path_from, write_atomically, writing_atomically
from ...inference.datasets import tracked
from ...inference.detector import Detector
from ...outputs import DETECTIONS_FILE, FRAMES, LABELLING_FILE, PAGE_FILE, PICTURES, TASKS_FILE, WRITTEN_BY
from ..pictures import with_boxes
from . import label_studio
from .frames import Frame, count_frames, read_frames
from .review import Review
from .sources import Sources, detect_outputs, picture_name

_PICTURE_SIDE = 1600


def detect_files(
    detector: Detector,
    sources: Sources,
    out: Path,
    raw: bool = False,
    per_second: float = 2,
    for_label_studio: bool = False,
) -> Counter[str]:
    """Returns the number of boxes by class. What could not be read joins ``sources.problems``."""
    counts, review, total = (
        Counter[str](),
        Review(detector.model.classes),
        count_frames(sources.files, per_second),
    )
    document_root = label_studio.document_root(sources, out) if for_label_studio else None
    out, waiting = Path(os.path.abspath(out)), deque[Frame]()  # noqa: PTH100

    def pixels() -> Iterator[np.ndarray]:
        for frame in read_frames(sources, per_second):
            waiting.append(frame)  # until the detector has done its batch
            yield frame.pixels

    with ExitStack() as files:
        staging = files.enter_context(detect_outputs(out).replacing(last=DETECTIONS_FILE))
        coco = files.enter_context(
            writing_coco(staging / DETECTIONS_FILE, detector.classes, {"description": WRITTEN_BY})
        )
        if document_root:
            tasks = files.enter_context(
                json_list(files.enter_context(writing_atomically(staging / TASKS_FILE)))
            )
            write_atomically(staging / LABELLING_FILE, label_studio.labelling_config(detector.classes))
        for result in tracked(detector.results(pixels()), "Detecting", total):
            frame = waiting.popleft()
            if frame.jpeg:
                write_atomically(staging / FRAMES / frame.name, frame.jpeg)
            path, (height, width) = (
                sources.files.get(frame.name, out / FRAMES / frame.name),
                frame.pixels.shape[:2],
            )
            image = coco.add_image(
                len(coco.images) + 1,
                frame.name.as_posix(),
                width,
                height,
                **frame.timing,
                file_size=len(frame.jpeg) or path.stat().st_size,
                path=f"{FRAMES}/{frame.name.as_posix()}" if frame.jpeg else path_from(out.resolve(), path),
            )
            found = result.raw_instances if raw else result.pred_instances
            columns = (found.labels, found.bboxes, found.scores, found.objectness)
            for label, box, score, objectness in zip(*(column.tolist() for column in columns), strict=True):
                coco.add_box(label, box, score=score, objectness=objectness)
                counts[detector.classes[label]] += 1
            if document_root:
                served = path.relative_to(document_root)
                tasks.append(
                    label_studio.task(served, width, height, result.pred_instances, detector.classes)
                )
            picture = with_boxes(
                result, size_within(frame.pixels, _PICTURE_SIDE), detector.model.dataset_meta
            )
            save_image(staging / PICTURES / picture_name(frame.name), picture, quality=90)
            review.add(image, path, result, picture)
        review.save(staging / PAGE_FILE)
    return counts
