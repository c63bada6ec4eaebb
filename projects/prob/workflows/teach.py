"""Add classes to a model, from few and partly labelled images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..classes import UNKNOWN, TaskClasses
from ..datasets.records import ImageRecord, LabelledObject
from ..datasets.splitting import (
    class_names,
    has_box,
    numbered,
    read_for_training,
    shuffled,
    train_and_held_out,
)
from ..engine.checkpoints import MODEL_FILE, save_model
from ..evaluation.curves import Judgement
from ..files import read_json
from ..models.appearance import Looks
from ..models.detector import PROBDETR
from ..models.taught import USUAL_THRESHOLD, TaughtDETR
from ..models.thresholds import thresholds_of
from ..zoo.index import model_path
from ..zoo.loading import load_model
from .exemplars import load_exemplars, save_exemplars
from .fine_tuning import REPORT_FILE, FineTuning, input_side, load_start, own_data_recipe
from .lookalikes import learn_looks, with_lookalikes
from .predict import look_at_records, predict_records
from .report import class_rows, write_report
from .train import chosen_classes

_IMAGES_SEEN = 1500
_OTHERS = 60  # images without a new class
_NEGATIVES = 30  # exemplars of the frozen classes


def teach_model(
    model: str | Path,
    data: Path,
    out: Path,
    asked: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a new model's folder, and return its report. Run again, it resumes."""
    start, exemplars = load_start(model), load_exemplars(model_path(model))
    annotations, validation = read_for_training(data)
    old = start.bbox_head.classes[:-1]
    classes = TaskClasses(old, tuple(chosen_classes(annotations, asked, old)))
    new, is_partial = classes.current, any(has_box(image, [UNKNOWN]) for image in annotations.images)
    images, held_out = train_and_held_out(annotations.images, validation, new)
    frozen = _frozen_part(start, exemplars)
    images, replayed, scored = numbered(
        _balanced(images, new, _OTHERS),
        _replayed(exemplars, old[len(frozen.bbox_head.classes) - 1 :], new),
        _balanced(held_out or images, new, _OTHERS // 3),
    )

    config = start.cfg.to_dict()
    own = {key: item for key, item in config["model"].items() if key != "earlier"} | {"type": "PROBDETR"}
    # The frozen part goes on answering for unknown, so clusters would teach this one nothing of use.
    settings = {"pseudo_labels.unknown_per_image": 0, **(options or {})}
    recipe = own_data_recipe(own, classes.known, input_side(config), settings)
    job = FineTuning(recipe, start, images + replayed, scored + replayed, out, _IMAGES_SEEN)
    with job.claimed() as work:
        if work:
            detector = job.detector(start, work)
            looks = learn_looks(images, look_at_records(detector, images), new)
            if is_partial:
                marked = with_lookalikes(images, look_at_records(detector, images), looks, new, len(old))
                job = replace(job, train=marked + replayed)
            state, config = _joined(job.run(work, with_teacher=True), start, frozen, looks, classes)
            _finish(job, work, state, config, exemplars, is_held_out=bool(held_out))
    return read_json(out / REPORT_FILE)


def _finish(
    job: FineTuning,
    work: Path,
    state: dict,
    config: dict,
    exemplars: Sequence[ImageRecord],
    is_held_out: bool,
) -> None:
    """Choose the new classes' thresholds, compare the two models, and fill the folder."""
    classes = TaskClasses.at_task(config["test_dataloader"]["dataset"]["tasks"])
    *old, unknown = thresholds_of(job.start.test_cfg, len(classes.previous)).tolist()
    thresholds, test_cfg = old + [USUAL_THRESHOLD] * len(classes.current), config["model"]["test_cfg"]
    test_cfg.update(known_threshold=thresholds, unknown_threshold=unknown)
    save_model(work / "joined.safetensors", state, config)
    before, after = (
        _judged(job, work, model, classes) for model in (job.start, load_model(work / "joined.safetensors"))
    )
    if is_held_out:
        test_cfg["known_threshold"] = thresholds = old + after.thresholds(thresholds)[len(old) :]
    rows, rows_before = (class_rows(item, classes.known, thresholds) for item in (after, before))
    for row, earlier in zip(rows, rows_before, strict=True):
        row.update(new=row["name"] in classes.current, AP_before=earlier["AP"], boxes_before=earlier["boxes"])
    save_exemplars(job.out, exemplars, job.exemplars(work, classes.current), input_side(config))
    write_report(job, work, after, rows, is_held_out)
    save_model(job.out / MODEL_FILE, state, config)


def _frozen_part(start: PROBDETR, exemplars: Sequence[ImageRecord]) -> PROBDETR:
    """Classes that were taught before train on, if they have exemplars. All else stays as it is."""
    if isinstance(start, TaughtDETR) and set(start.taught_classes) <= set(class_names(exemplars)):
        return start.earlier
    return start


def _may_hold(image: ImageRecord, names: Sequence[str]) -> ImageRecord:
    """As one crowd region of these classes, in which to find them is no mistake."""
    regions = (LabelledObject(name, (0, 0, image.width, image.height), crowd=True) for name in names)
    return replace(image, objects=(*image.objects, *regions))


def _balanced(images: Sequence[ImageRecord], new: Sequence[str], others: int) -> list[ImageRecord]:
    """Those with a new class, and as many without, or else ``others``."""
    with_new = [image for image in images if has_box(image, new)]
    return (
        with_new
        + shuffled(image for image in images if not has_box(image, new))[: max(len(with_new), others)]
    )


def _replayed(
    exemplars: Sequence[ImageRecord], taught: Sequence[str], new: Sequence[str]
) -> list[ImageRecord]:
    """Those of the classes that train on, and some others to show what the new classes are not."""
    others = shuffled(image for image in exemplars if not has_box(image, taught))[:_NEGATIVES]
    chosen = [image for image in exemplars if has_box(image, taught)] + others
    return [_may_hold(image, new) for image in chosen]  # nobody looked for the new classes in them


def _judged(job: FineTuning, work: Path, model: PROBDETR, classes: TaskClasses) -> Judgement:
    """An old class counts only in the images that label it."""
    found = predict_records(job.detector(model, work), job.held_out)
    labels = np.array(classes.labels(model.bbox_head.classes))[found.labels]
    images = [
        _may_hold(image, [name for name in classes.previous if not has_box(image, [name])])
        for image in job.held_out
    ]
    return Judgement.of(images, found._replace(labels=labels), classes)


def _joined(
    trained: PROBDETR, start: PROBDETR, frozen: PROBDETR, looks: Looks, classes: TaskClasses
) -> tuple[dict, dict]:
    """The state and config of a ``TaughtDETR``."""
    state = trained.state_dict() | frozen.state_dict(prefix="earlier.")
    for key, rows in looks.state_dict(prefix="looks.").items():
        state[key] = rows if frozen is start else torch.cat([start.state_dict()[key].cpu(), rows])
    config = start.cfg.to_dict()
    earlier = config["model"] if frozen is start else config["model"]["earlier"]
    earlier.pop("backbone", None)
    config["model"] = trained.cfg.to_dict()["model"] | {"type": "TaughtDETR", "earlier": earlier}
    config["test_dataloader"]["dataset"].update(
        tasks=[list(classes.previous), list(classes.current)], task=None
    )
    return state, config
