"""Train a model on a user's dataset, with settings that go by the data."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...classes import TaskClasses
from ...datasets.formats.records import Annotations, ImageRecord
from ...datasets.protocol.splitting import (
    class_names,
    numbered,
    partly_labelled,
    read_for_training,
    refuse_two_spellings,
    train_and_held_out,
)
from ...devices import choose_device
from ...engine.checkpoints import MODEL_FILE, save_model
from ...errors import InputError
from ...evaluation.validation import ValidationResult
from ...files import read_json
from ...inference.datasets import predict_records
from ...models.settings import InferenceSettings
from ...zoo.index import DEFAULT_MODEL
from .exemplars import save_exemplars
from .job import REPORT_FILE, FineTuning, input_side, load_start, own_data_recipe
from .report import class_rows, write_report

_PATCH, _TILE_PATCHES = 14, 40
# The patches wanted along an object's side, and the least and most pixels spent on that. Few are worth more.
_SIDES = [(2.5, 448, 1120), (1.5, 448, 1680)]
_IMAGES_SEEN = 5000  # fewer of those that are larger than a tile: each holds more objects, and costs more
_MOST_QUERIES = 1200


def side_for(images: Sequence[ImageRecord], classes: Sequence[str]) -> int:
    """The side of the square input, in whole patches, that shows the typical object of the smallest class."""
    sizes = defaultdict(list)
    for image in images:
        for name, (x1, y1, x2, y2), _, crowd in image.objects:
            if name in classes and not crowd:
                sizes[name].append(math.sqrt((x2 - x1) * (y2 - y1) / (image.width * image.height)))
    smallest = min(map(np.median, sizes.values()))
    side = max(np.clip(patches * _PATCH / smallest, least, most) for patches, least, most in _SIDES)
    return 4 * _PATCH * round(side / (4 * _PATCH))


def settings_for(images: Sequence[ImageRecord], classes: Sequence[str], side: int) -> dict[str, Any]:
    """Enough queries for the crowded images: each object trains three."""
    counts = [sum(item.name in classes for item in image.objects) for image in images]
    crowded = math.ceil(np.percentile(counts, 98))
    queries = min(max(4 * crowded, 100), _MOST_QUERIES)
    return {
        "model.decoder.train_queries": queries,
        "model.num_queries": queries + 200,
        # A user's few classes say less of what an object looks like than VOC's twenty.
        "model.test_cfg.likeness_power": 1 / 3,
        "model.test_cfg.max_per_img": min(max(2 * crowded, 100), _MOST_QUERIES),
        **({"model.backbone.window": _TILE_PATCHES} if side > _TILE_PATCHES * _PATCH else {}),
    }


def chosen_classes(annotations: Annotations, asked: Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """Those ``asked`` for, or else all in the data that are not ``known`` yet."""
    found = class_names(annotations.images)
    if absent := [name for name in asked if name not in found]:
        raise InputError(
            f"{annotations.source} has no box of {absent}. Asked for {list(asked)}, found {found}."
        )
    classes = [name for name in asked or found if name not in known]
    if not classes:
        raise InputError(
            f"{annotations.source} has no class to learn: it labels {found}, and {list(known)} are known."
        )
    wanted = {name.casefold() for name in (*known, *classes)}
    refuse_two_spellings([*known, *(name for name in found if name.casefold() in wanted)], annotations.source)
    return classes


def chosen_thresholds(
    result: ValidationResult,
    classes: TaskClasses,
    defaults: Sequence[float],
    tuned: Collection[int],
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """For ``test_cfg``: those in the user's ``options``, or else the best for the ``tuned`` labels."""
    best = [
        result.curve(label).best_threshold(score) if label in tuned else score
        for label, score in enumerate(defaults)
    ]
    chosen = {"known_threshold": best[classes.known_labels], "unknown_threshold": best[classes.unknown_label]}
    return {key: options.get(f"model.test_cfg.{key}", value) for key, value in chosen.items()}


def train_model(
    data: Path,
    out: Path,
    asked: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a model's folder, and return its report. Run again, it resumes."""
    options, device = options or {}, choose_device(device)
    annotations, validation, notes = read_for_training(data)
    classes = TaskClasses((), tuple(chosen_classes(annotations, asked)))
    train, held_out = train_and_held_out(annotations.images, validation, classes.known)
    is_held_out = bool(held_out)
    train, held_out = numbered(train, held_out or train)

    start, side = load_start(DEFAULT_MODEL), side_for(train, classes.known)
    settings = settings_for(train, classes.known, side)
    job = FineTuning(
        own_data_recipe(start.trainable_config(), classes.known, side, settings, options),
        start,
        train,
        held_out,
        out,
        round(_IMAGES_SEEN * min(_TILE_PATCHES * _PATCH / side, 1)),
        device,
        notes,
    )
    with job.claimed() as work:
        if work:
            model = job.run(work)
            result = ValidationResult.of(
                held_out, predict_records(job.detector(model, work), held_out), classes
            )
            config = model.cfg.to_dict()
            defaults = model.thresholds.tolist()
            # With no unknown object to go by, one box for each image passes.
            defaults[classes.unknown_label] = round(
                float(result.curve(classes.unknown_label).scores[: len(held_out)].min(initial=1)), 3
            )
            partial, test_cfg = partly_labelled(held_out), config["model"]["test_cfg"]
            tuned = classes.labels(set(classes.names) - partial) if is_held_out else []
            test_cfg.update(chosen_thresholds(result, classes, defaults, tuned, options))
            rows = class_rows(
                result, classes.names, InferenceSettings.of(test_cfg).thresholds(classes).tolist(), partial
            )
            with job.finishing() as folder:
                save_exemplars(folder, [], job.exemplars(work, classes.known), input_side(config))
                write_report(folder, job, work, result, rows, is_held_out)
                save_model(folder / MODEL_FILE, model.state_dict(), config)
    return read_json(out / REPORT_FILE)
