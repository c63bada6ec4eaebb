"""The loop of detect, review, train and teach, with default settings, scored on held-out images.

python -m benchmarks.own_photos bccd BCCD_FOLDER OUT
python -m benchmarks.own_photos coco COCO_SAMPLE OUT CLASS...

The COCO sample has the splits ``tune`` and ``report``. Its labels stand in for the reviewer.
"""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prob_owod.classes import UNKNOWN, TaskClasses
from prob_owod.datasets.formats.coco_writing import write_coco
from prob_owod.datasets.formats.records import ImageRecord, LabelledObject
from prob_owod.datasets.reading import read_annotations
from prob_owod.evaluation.matching import Detections, best_overlap
from prob_owod.evaluation.scoring import evaluate, objects_of
from prob_owod.evaluation.validation import ValidationResult
from prob_owod.inference.datasets import predict_images
from prob_owod.inference.detector import Detector
from prob_owod.models.feature_cache import FeatureCache
from prob_owod.zoo.index import DEFAULT_MODEL

from .commands import PROB


def prob(*arguments: object) -> None:
    start = time.perf_counter()
    subprocess.run([PROB, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    print(f"prob {arguments[0]}: {time.perf_counter() - start:.0f} s", flush=True)


def score(model: str | Path, images: Sequence[ImageRecord], out: Path) -> None:
    """The metrics of the top 100, and the precision and recall of what `prob detect` shows."""
    detector = Detector(model)
    detector.model.feature_cache = FeatureCache(detector.model.backbone, out / "features")
    classes = TaskClasses.from_meta(detector.model.dataset_meta)
    raw, shown = zip(
        *((item.raw_instances, item.pred_instances) for item in predict_images(detector, images)), strict=True
    )
    report = evaluate(images, Detections.of(raw), classes)
    keys = ("known_mAP", "previous_mAP", "current_mAP", "unknown_recall_at_10", "unknown_AP")
    print(
        f"{Path(model).name}:",
        ", ".join(f"{key} {report[key]:.1f}" for key in keys if report[key] is not None),
    )
    judged = ValidationResult.of(images, Detections.of(shown), classes)
    for names in filter(None, (classes.previous, classes.current, (UNKNOWN,))):
        labels = classes.labels(names)
        found, objects = (
            np.isin(judged.detections.labels, labels),
            np.isin(judged.objects.labels, labels).sum(),
        )
        hits = judged.hit[found].sum()
        print(
            f"  shown, {', '.join(names)[:24]}: {hits} right of {found.sum()}, with {objects} to find",
            flush=True,
        )


def save_labels(path: Path, images: Sequence[ImageRecord]) -> Path:
    links = [replace(image, path=path / image.path.name) for image in images]
    path.mkdir(parents=True)
    for link, image in zip(links, images, strict=True):
        link.path.symlink_to(image.path.absolute())
    write_coco(path / "labels.json", links)
    return path


def bccd(data: Path, out: Path) -> None:
    test = read_annotations(data, "test").images
    prob("train", "--data", data, "--classes", "RBC,Platelets", "--out", out / "trained")
    score(out / "trained", test, out)
    white = [
        replace(image, objects=tuple(item for item in image.objects if item.name == "WBC"))
        for image in read_annotations(data, "train").images
    ]
    labels = save_labels(out / "white", [image for image in white if image.objects][:20])
    prob("teach", "--model", out / "trained", "--data", labels, "--out", out / "taught")
    score(out / "taught", test, out)


def coco(data: Path, out: Path, *wanted: str) -> None:
    prob("detect", data / "tune", "--out", out / "found")
    (content,) = re.findall(r'id="content">(.*?)</script>', (out / "found/index.html").read_text())
    page, by_name = (
        json.loads(content),
        {image.path.name: image for image in read_annotations(data, "tune").images},
    )
    photos, crops = [by_name[photo["coco"]["file_name"]] for photo in page["photos"]], page["crops"]
    corners = np.array([crop["coco"]["bbox"] for crop in crops])
    corners[:, 2:] += corners[:, :2]

    anything = TaskClasses((), ())  # every object and crop has the one label
    boxes = Detections(
        np.array([crop["photo"] for crop in crops]),
        np.zeros(len(crops), int),
        corners,
        np.ones(len(crops)),
    )
    names = [*(item.name for photo in photos for item in photo.objects), ""]
    truth = np.array(names)[best_overlap(boxes, objects_of(photos, anything))]
    for group in sorted(page["groups"], key=len, reverse=True)[:10]:
        on_objects = Counter(filter(None, truth[group].tolist()))
        print(f"group of {len(group)}, {on_objects.total()} on labelled objects: {on_objects.most_common(1)}")

    report = read_annotations(data, "report").images
    score(DEFAULT_MODEL, report, out)
    for name in wanted:
        place, group = max(
            enumerate(page["groups"], start=1), key=lambda item: (truth[item[1]] == name).sum()
        )
        kept = (truth[group] == name).sum()
        print(f"{name}: group {place} on the page, {kept} of its {len(group)} crops kept")
        objects: list[list[LabelledObject]] = [[] for _ in photos]
        for index, crop in enumerate(crops):
            if index not in group or truth[index] == name:
                objects[crop["photo"]].append(
                    LabelledObject(name if index in group else UNKNOWN, tuple(corners[index].tolist()))
                )
        reviewed = [
            replace(photo, objects=tuple(items)) for photo, items in zip(photos, objects, strict=True)
        ]
        prob("teach", "--data", save_labels(out / f"{name} labels", reviewed), "--out", out / name)
        score(out / name, report, out)


if __name__ == "__main__":
    which, data_folder, out_folder, *class_names = sys.argv[1:]
    {"bccd": bccd, "coco": coco}[which](Path(data_folder), Path(out_folder), *class_names)
