"""Check a run's data for all its stages, before the first one starts."""

from pathlib import Path
from typing import NamedTuple

from ...datasets.dataset import OWODDataset
from ...datasets.formats.records import Annotations, ImageRecord
from ...datasets.protocol.views import learn_view
from ...errors import InputError
from .planning import Stage

_WHAT_TO_READ = ("tasks", "data_root", "split", "id_lists", "view", "memory", "hold_out")


class Workload(NamedTuple):
    """How much a run has to do."""

    planned: dict[str, int]  # about how many images each stage will train on, over all its epochs
    training_images: int  # distinct ones, in all stages
    test_images: int


class RunData(NamedTuple):
    """What a run reads."""

    splits: list[Annotations]  # each once, the test split last
    images: list[ImageRecord]  # those that a stage will open
    workload: Workload


def check_data(stages: list[Stage]) -> RunData:
    """Refuse now what would stop a later stage."""
    learning = [stage for stage in stages if stage.kind != "replay"]
    *by_task, test = _read_all(
        [(stage, "train_dataloader") for stage in learning] + [(stages[0], "test_dataloader")]
    )
    used, planned, remembered = {image.path: image for image in test.images}, {}, 0
    trained = set[Path]()
    for stage in stages:
        test.check(stage.classes.known)
        train = by_task[stage.task - 1]
        if stage.kind == "replay":
            _read(stage, "train_dataloader")  # the tasks' splits must agree on their ids
            count = remembered
        else:
            train.check(stage.classes.current)
            whole = stage.dataset("train_dataloader")["view"] == "whole"
            images = train.images if whole else learn_view(train, stage.classes)
            used.update({image.path: image for image in images})
            trained.update(image.path for image in images)
            count = len(images)
        if policy := stage.memory_policy:
            added = min(count, policy.per_class * len(stage.classes.current))
            remembered = min(remembered + added, policy.budget, len(used))
        planned[stage.name] = count * stage.config["train_cfg"]["max_epochs"]
    workload = Workload(planned, len(trained), len(test.images))
    validation = [_read(stage, "val_dataloader") for stage in learning if stage.validates]
    for split in validation:
        _check_apart(split, trained, "trained on")
        _check_apart(split, {image.path for image in test.images}, "in the test split")
        used.update({image.path: image for image in split.images})
    return RunData(
        [*{id(split): split for split in by_task + validation}.values(), test], list(used.values()), workload
    )


def _check_apart(validation: Annotations, others: set[Path], role: str) -> None:
    if shared := [image.path for image in validation.images if image.path in others]:
        raise InputError(
            f"{len(shared)} validation images are also {role}, such as {shared[0]}. "
            "Name another `validation.split`, or use `validation.hold_out`."
        )


def _read_all(datasets: list[tuple[Stage, str]]) -> list[Annotations]:
    """A user who lacks several downloads should hear of them all at once."""
    splits, faults = [], []
    for stage, loader in datasets:
        try:
            splits.append(_read(stage, loader))
        except InputError as error:
            faults.append(error)
            if error.__cause__:  # a download or a file failed, and would again
                break
    if faults:
        raise InputError("\n".join(dict.fromkeys(map(str, faults))))
    return splits


def _read(stage: Stage, loader: str) -> Annotations:
    config = stage.dataset(loader)
    settings = {key: config[key] for key in _WHAT_TO_READ if key in config}
    return OWODDataset(**settings, lazy_init=True).annotations()
