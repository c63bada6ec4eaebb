"""VOCdevkit, coco and the benchmarks' id lists in their real layout, with a few generated images."""

import json
from itertools import count

import numpy as np
from PIL import Image
from support import voc_xml

from prob_owod import benchmark_tasks
from prob_owod.datasets.protocol.id_lists import PUBLISHED_LISTS

COCO_SPELLING = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}
SIZE = (100, 80)


def _photo(path, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(256, size=(8, 10, 3), dtype=np.uint8)).resize(SIZE).save(path)


def _boxes(names, rng):
    """x, y, width and height."""
    return [(name, rng.uniform(5, 38, 4).round(2).tolist()) for name in names]


def _write_voc(folder, ids, rng):
    """Every class is in one of any two images in a row."""
    (names,) = benchmark_tasks("VOC")
    (folder / "Annotations").mkdir(parents=True, exist_ok=True)
    for index, image_id in enumerate(ids):
        _photo(folder / f"JPEGImages/{image_id}.jpg", rng)
        boxes = _boxes(names[index % 2 :: 2], rng)
        objects = [(name, (int(x), int(y), int(x + w), int(y + h))) for name, (x, y, w, h) in boxes]
        (folder / f"Annotations/{image_id}.xml").write_text(voc_xml(objects, SIZE))
    return ids


def _write_coco(folder, split, names_by_id, rng):
    names = sorted(name for task in benchmark_tasks("M-OWODB") for name in task)
    categories = [{"id": 2 * i + 1, "name": COCO_SPELLING.get(name, name)} for i, name in enumerate(names)]
    content = {"categories": categories, "images": [], "annotations": []}
    for image_id, held in names_by_id.items():
        _photo(folder / f"{split}/{image_id:012}.jpg", rng)
        content["images"].append(
            {"id": image_id, "file_name": f"{image_id:012}.jpg", "width": 100, "height": 80}
        )
        for index, (name, box) in enumerate(_boxes(held, rng)):
            entry = {"image_id": image_id, "category_id": 2 * names.index(name) + 1, "bbox": box}
            content["annotations"].append({**entry, "iscrowd": int(index == 1)})
    (folder / "annotations").mkdir(exist_ok=True)
    (folder / f"annotations/instances_{split}.json").write_text(json.dumps(content))


def write_miniature(root):
    """COCO's ids collide with VOC's as integers, and M-OWODB's test list repeats one, as in the real ones."""
    rng, ids, voc_2007 = np.random.default_rng(0), count(3), root / "VOCdevkit/VOC2007"
    trainval = _write_voc(voc_2007, ["000005", "000007", "000009"], rng)
    test = _write_voc(voc_2007, ["000001", "000002"], rng)
    (voc_2007 / "ImageSets/Main").mkdir(parents=True)
    for split, listed in dict(
        trainval=trainval, test=test, ablation_train=trainval, ablation_test=test
    ).items():
        (voc_2007 / f"ImageSets/Main/{split}.txt").write_text("\n".join(listed))

    everything = [name for task in benchmark_tasks("M-OWODB") for name in task]
    train, lists = (
        {},
        {
            "M-OWODB/test": [*test, f"{1:012}", f"{2:012}", f"{2:012}"],
            "S-OWODB/test": [f"{1:012}", f"{2:012}"],
        },
    )
    for benchmark in ("M-OWODB", "S-OWODB"):
        for task, names in enumerate(benchmark_tasks(benchmark), start=1):
            images = {next(ids): [*names[half::2], "person", "bowl"] for half in (0, 1)}
            train |= images
            lists[f"{benchmark}/t{task}"] = [f"{image_id:012}" for image_id in images]
    lists["M-OWODB/t1"] = trainval[:2] + _write_voc(root / "VOCdevkit/VOC2012", ["2008_000008"], rng)
    _write_coco(root / "coco", "train2017", train, rng)
    _write_coco(root / "coco", "val2017", {1: everything[::2], 2: everything[1::2]}, rng)
    for split, listed in lists.items():
        path = root / "lists" / PUBLISHED_LISTS[split].file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(listed))
    return root
