"""Add classes to a model, from few and partly labelled images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...classes import UNKNOWN, TaskClasses
from ...datasets.formats.records import ImageRecord, LabelledObject
from ...datasets.protocol.splitting import (
    class_names,
    has_box,
    numbered,
    partly_labelled,
    read_for_training,
    shuffled,
    train_and_held_out,
)
from ...devices import choose_device
from ...engine.checkpoints import MODEL_FILE, save_model
from ...errors import counted, some_of
from ...evaluation.validation import ValidationResult
from ...files import read_json
from ...inference.datasets import predict_images, predict_records
from ...models.proposal.detector import ProposalDETR
from ...models.settings import InferenceSettings
from ...models.taught.detector import DEFAULT_TAUGHT_THRESHOLD, TaughtDETR
from ...zoo.index import model_path
from .exemplars import load_exemplars, save_exemplars
from .job import REPORT_FILE, FineTuning, input_side, load_start, own_data_recipe
from .lookalikes import learn_prototypes, with_lookalikes
from .report import class_rows, write_report
from .train import chosen_classes, chosen_thresholds

_IMAGES_SEEN = 1500
_OTHERS = 60  # images without a new class
_NEGATIVES = 30  # exemplars of the frozen classes


def teach_model(
    model: str | Path,
    data: Path,
    out: Path,
    asked: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write a new model's folder, and return its report. Run again, it resumes."""
    options, device = options or {}, choose_device(device)
    start = load_start(model)
    exemplars = [replace(image, is_partial=_is_partial(image)) for image in load_exemplars(model_path(model))]
    annotations, validation, notes = read_for_training(data)
    old = start.classes.known
    classes = TaskClasses(old, tuple(chosen_classes(annotations, asked, old)))
    notes += _on_known_boxes(annotations.images, old)
    new, is_partial = classes.current, any(map(_is_partial, annotations.images))
    images, held_out = (
        [replace(image, is_partial=is_partial) for image in split]
        for split in train_and_held_out(annotations.images, validation, new)
    )
    frozen = _frozen_part(start, exemplars)
    images, replayed, scored = numbered(
        _balanced(images, new, _OTHERS),
        _replayed(exemplars, old[len(frozen.classes.known) :], new),
        _balanced(held_out or images, new, _OTHERS // 3),
    )

    # The frozen part goes on answering for unknown, so clusters would teach this one nothing of use.
    settings = {"pseudo_labels.unknown_per_image": 0}
    recipe = own_data_recipe(
        start.trainable_config(), classes.known, input_side(start.cfg), settings, options
    )
    job = FineTuning(recipe, start, images + replayed, scored + replayed, out, _IMAGES_SEEN, device, notes)
    with job.claimed() as work:
        if work:
            detector = job.detector(start, work)
            prototypes = learn_prototypes(images, predict_images(detector, images), new)
            if is_partial:
                marked = with_lookalikes(
                    images, predict_images(detector, images), prototypes, new, start.classes.unknown_label
                )
                job = replace(job, train=marked + replayed)
            taught = TaughtDETR.from_models(start, job.run(work, with_teacher=True), prototypes, frozen)
            _finish(job, work, taught, exemplars, options, is_held_out=bool(held_out))
    return read_json(out / REPORT_FILE)


def _finish(
    job: FineTuning,
    work: Path,
    taught: TaughtDETR,
    exemplars: Sequence[ImageRecord],
    options: Mapping[str, Any],
    is_held_out: bool,
) -> None:
    """Choose the new classes' thresholds, compare the two models, and fill the folder."""
    config, classes = (
        taught.cfg.to_dict(),
        TaskClasses.from_known(taught.classes.known, job.start.classes.known),
    )
    old = dict(zip(job.start.classes.names, job.start.thresholds.tolist(), strict=True))
    defaults, test_cfg = (
        [old.get(name, DEFAULT_TAUGHT_THRESHOLD) for name in classes.names],
        config["model"]["test_cfg"],
    )
    taught.test_cfg = {**test_cfg, "known_threshold": defaults[classes.known_labels]}
    before, after = (_validated(job, work, model, classes) for model in (job.start, taught))
    partial = partly_labelled(job.held_out)
    tuned = classes.labels(set(classes.current) - partial) if is_held_out else []
    test_cfg.update(chosen_thresholds(after, classes, defaults, tuned, options))
    thresholds = InferenceSettings.of(test_cfg).thresholds(classes).tolist()
    rows = class_rows(after, classes.known, thresholds[classes.known_labels], partial)
    for row, earlier in zip(
        rows, class_rows(before, classes.known, defaults[classes.known_labels], partial), strict=True
    ):
        row.update(
            {f"{key}_before": earlier[key] for key in ("found", "AP", "boxes")},
            new=row["name"] in classes.current,
        )
    with job.finishing() as folder:
        save_exemplars(folder, exemplars, job.exemplars(work, classes.current), input_side(config))
        write_report(folder, job, work, after, rows, is_held_out)
        save_model(folder / MODEL_FILE, taught.state_dict(), config)


def _is_partial(image: ImageRecord) -> bool:
    """A box called unknown comes from a model, whose boxes somebody named in part."""
    return image.is_partial or has_box(image, [UNKNOWN])


def _on_known_boxes(images: Sequence[ImageRecord], known: Sequence[str]) -> list[str]:
    counts = Counter(item.name for image in images for item in image.objects if item.name in known)
    by_name = some_of([f"{count} {name}" for name, count in counts.most_common()])
    note = (
        f"`prob teach` learns only new classes, and skips {counted(counts.total(), 'box')} of classes "
        f"that the model knows ({by_name}). To improve those, use `prob train`."
    )
    return [note] if counts else []


def _frozen_part(start: ProposalDETR, exemplars: Sequence[ImageRecord]) -> ProposalDETR:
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


def _validated(job: FineTuning, work: Path, model: ProposalDETR, classes: TaskClasses) -> ValidationResult:
    """An old class counts only in the images that label it."""
    found = predict_records(job.detector(model, work), job.held_out)
    labels = np.array(classes.labels(model.classes.names))[found.labels]
    images = [
        _may_hold(image, [name for name in classes.previous if not has_box(image, [name])])
        for image in job.held_out
    ]
    return ValidationResult.of(images, found._replace(labels=labels), classes)
