"""Reading annotations, the metrics, and whole commands from their start."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prob_owod.classes import TaskClasses
from prob_owod.datasets.dataset import OWODDataset
from prob_owod.datasets.reading import read_annotations
from prob_owod.evaluation.detections import read_detections
from prob_owod.evaluation.scoring import evaluate

# isort: split
from mmdet.datasets import CocoDataset, VOCDataset

from . import generated
from .generated import KNOWN, NAMES
from .timing import in_new_process, print_table, seconds

TEST_IMAGES, TEST_LINES = 9119, 10246  # as in M-OWODB
PROB = Path(sys.executable).with_name("prob")


def _build_dataset(root: Path, ours: bool) -> float:
    peers = {"data_root": str(root), "metainfo": {"classes": NAMES}}
    if ours:
        build = partial(OWODDataset, [NAMES], str(root))
    elif (root / "Annotations").exists():
        folder = {"sub_data_root": ""}
        build = partial(VOCDataset, ann_file="ImageSets/Main/train.txt", data_prefix=folder, **peers)
    else:
        build = partial(CocoDataset, ann_file="instances_train.json", data_prefix={"img": "train"}, **peers)
    sys.stdout = sys.stderr  # pycocotools prints
    return seconds(build, repeats=1, warm_ups=0)


def report_data(device: str) -> None:
    def rows() -> Iterator[list[str]]:
        for name, write in (("COCO, with polygons", generated.write_coco), ("VOC", generated.write_voc)):
            for images in (5000, 100_000):
                with TemporaryDirectory() as folder:
                    root = write(Path(folder), images)
                    reading = seconds(partial(read_annotations, root), repeats=1, warm_ups=0)
                    theirs, ours = (in_new_process(_build_dataset, root, side) for side in (False, True))
                yield [
                    name,
                    f"{images:,}",
                    f"{reading:.1f}",
                    f"{theirs:.1f} / {ours:.1f}",
                    f"{theirs / ours:.1f}x",
                ]

    headings = ["Format", "Images", "Reading", "A dataset, MMDetection / ours", "Ratio"]
    print_table(
        f"Annotations with {generated.BOXES_PER_IMAGE} boxes to an image, in seconds.", headings, rows()
    )


def _command(name: str, *arguments: object, repeats: int = 3) -> list[str]:
    def once() -> tuple[float, float]:
        start = time.perf_counter()
        with subprocess.Popen([PROB, *map(str, arguments)], stdout=subprocess.PIPE) as process:
            assert process.stdout and process.stdout.readline()
            first = time.perf_counter() - start
            process.communicate()
        assert process.returncode == 0
        return time.perf_counter() - start, first

    whole, first = sorted(once() for _ in range(repeats))[repeats // 2]
    return [name, f"{first:.2f}", f"{whole:.2f}"]


def report_commands(device: str) -> None:
    def rows(folder: Path) -> Iterator[list[str]]:
        yield _command("`prob --help`", "--help", repeats=9)
        for count, repeats in ((1, 3), (100, 1)):
            photos = generated.write_photos(folder / f"photos{count}", count)
            yield _command(
                f"`prob detect`, {count} VGA", "detect", photos, "--out", folder / "found", repeats=repeats
            )
        for images, lines in ((100, 100), (TEST_IMAGES, TEST_LINES)):
            data = generated.write_voc(folder / str(images), images, lines)
            found = generated.write_detections(data / "found.json", images)
            yield _command(f"`prob check`, {images:,} images", "check", data)
            scoring = ["eval", "--data", data, "--detections", found, "--known", ",".join(KNOWN)]
            yield _command(f"`prob eval`, {lines:,} lines of 100 boxes", *scoring, "--protocol", "paper")
        annotations, classes = read_annotations(data), TaskClasses.at_task([KNOWN])
        metrics = partial(evaluate, annotations.images, read_detections(found, annotations, classes), classes)
        for protocol in ("paper", "clean"):
            yield [
                f"Of that, the metrics alone, `{protocol}`",
                "",
                f"{seconds(partial(metrics, protocol)):.2f}",
            ]

    with TemporaryDirectory() as folder:
        print_table("Commands, in seconds.", ["Command", "First line printed", "Whole"], rows(Path(folder)))
