"""Generated datasets and detections of the benchmarks' sizes."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

NAMES = [f"class{number}" for number in range(80)]
KNOWN = NAMES[:20]
WIDTH, HEIGHT = 640, 480
BOXES_PER_IMAGE = 7


def _boxes(random: np.random.Generator, *shape: int) -> np.ndarray:
    """x, y, width and height."""
    return (random.uniform(0.02, 0.48, (*shape, 4)) * [WIDTH, HEIGHT, WIDTH, HEIGHT]).round(2)


def _objects(images: int) -> tuple[np.ndarray, np.ndarray]:
    """The same for every format."""
    random = np.random.default_rng(0)
    return _boxes(random, images, BOXES_PER_IMAGE), random.integers(
        len(NAMES), size=(images, BOXES_PER_IMAGE)
    )


def write_photos(folder: Path, images: int) -> Path:
    """Links to a few pictures of smooth noise."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for index in range(images):
        path = folder / f"{index}.jpg"
        if index < 16:
            noise = random.integers(256, size=(24, 32, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC).save(path)
        else:
            path.hardlink_to(folder / f"{index % 16}.jpg")
    return folder


def write_coco(root: Path, images: int) -> Path:
    """With a polygon of 25 points for each object, about as in COCO."""
    write_photos(root / "train", images)
    boxes, labels = _objects(images)
    polygons = np.random.default_rng(1).uniform(0, HEIGHT, (1000, 1, 50)).round(2).tolist()
    objects = enumerate(zip(boxes.reshape(-1, 4).tolist(), labels.ravel().tolist(), strict=True))
    content = {
        "categories": [{"id": label, "name": name} for label, name in enumerate(NAMES)],
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": WIDTH, "height": HEIGHT} for i in range(images)
        ],
        "annotations": [
            {"id": i, "image_id": i // BOXES_PER_IMAGE, "category_id": label, "bbox": box, "iscrowd": 0}
            | {"area": box[2] * box[3], "segmentation": polygons[i % len(polygons)]}
            for i, (box, label) in objects
        ],
    }
    (root / "instances_train.json").write_text(json.dumps(content))
    return root


def write_voc(root: Path, images: int, lines: int | None = None) -> Path:
    """With more ``lines`` than images, the list repeats some, as M-OWODB's test list does."""
    write_photos(root / "JPEGImages", images)
    for folder in ("Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for index, (boxes, labels) in enumerate(zip(*_objects(images), strict=True)):
        objects = "".join(
            f"<object><name>{NAMES[label]}</name><difficult>0</difficult><bndbox><xmin>{x}</xmin>"
            f"<ymin>{y}</ymin><xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
            for (x, y, width, height), label in zip(boxes.astype(int).tolist(), labels.tolist(), strict=True)
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        (root / "Annotations" / f"{index}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    (root / "ImageSets/Main/train.txt").write_text("\n".join(str(i % images) for i in range(lines or images)))
    return root


def write_detections(path: Path, images: int) -> Path:
    """A results list of 100 for each image: a third lie near an object, and half are called unknown."""
    random = np.random.default_rng(2)
    objects, labels = _objects(images)
    boxes, found = _boxes(random, images, 100), random.integers(2 * len(KNOWN), size=(images, 100))
    near = 5 * BOXES_PER_IMAGE
    boxes[:, :near] = np.tile(objects, (1, 5, 1)) * random.uniform(0.85, 1.15, (images, near, 4))
    found[:, :near] = np.tile(labels, 5)
    names = np.array([*KNOWN, "unknown"])[found.clip(max=len(KNOWN))]
    columns = names.ravel(), boxes.reshape(-1, 4).round(2), random.random(images * 100, np.float32)
    entries = [
        {"image_id": index // 100, "category_id": name, "bbox": box, "score": score}
        for index, (name, box, score) in enumerate(zip(*(column.tolist() for column in columns), strict=True))
    ]
    path.write_text(json.dumps(entries))
    return path
