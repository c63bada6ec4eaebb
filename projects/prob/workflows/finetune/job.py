"""What ``prob train`` and ``prob teach`` share: one stage of a recipe, on a user's images."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mmcv
import safetensors.torch

from ...classes import UNKNOWN, TaskClasses
from ...datasets.formats.coco_writing import write_coco
from ...datasets.formats.records import Annotations, ImageRecord
from ...datasets.images.pixels import as_image, read_pixels, save_image
from ...datasets.protocol.memory import MEMORY_FILE, Memory
from ...engine.checkpoints import MODEL_FILE, save_model
from ...errors import InputError
from ...files import write_atomically
from ...inference.datasets import tracked
from ...inference.detector import Detector
from ...models.feature_cache import DEFAULT_LIMIT_GB, FeatureCache
from ...models.proposal.detector import ProposalDETR
from ...models.proposal.frozen_vit import FrozenViT
from ...outputs import TRAINING, WORK_DIGITS, Outputs
from ...zoo.loading import load_model
from ..run.folder import claim, data_digests, flat_settings
from ..run.idle_options import refuse_idle_options
from ..run.recipe import load_recipe, with_options
from ..run.stages import run_recipe
from .exemplars import EXEMPLARS

REPORT_FILE, REPORT_PAGE = "report.json", "report.html"
_STAGE = "t1-base"
_CHECKPOINT_IMAGES = 200  # an epoch of a few images takes less time than its checkpoint
_SET_BY_COMMAND = {"tasks": "--classes", "data_root": "--data", "load_from": "the model that it starts from"}


def load_start(model: str | Path) -> ProposalDETR:
    """A stored model that can be fine-tuned."""
    start = load_model(model)
    if not (isinstance(start, ProposalDETR) and isinstance(start.backbone, FrozenViT)):
        raise InputError(
            f"{model} is not built on a frozen DINOv2, as the default model is. "
            "To add classes to it, add a task to its recipe and use `prob run`."
        )
    return start


def input_side(config: Mapping[str, Any]) -> int:
    """The side in pixels of the square that a model's config resizes images to."""
    return max(_resizing(config["test_dataloader"]["dataset"]["pipeline"])["scale"])


def _resizing(pipeline: list[dict]) -> dict:
    return next(step for step in pipeline if step["type"] == "Resize")


def own_data_recipe(
    model: dict, classes: Sequence[str], side: int, settings: Mapping[str, Any], options: Mapping[str, Any]
) -> dict:
    """``model`` is a config. Our ``settings`` and then the user's ``options`` are as ``--cfg-options``."""
    if taken := [key for key in options if key.partition(".")[0] in _SET_BY_COMMAND]:
        raise InputError(
            f"`{taken[0]}` would have no effect: {_SET_BY_COMMAND[taken[0].partition('.')[0]]} decides it."
        )
    recipe = load_recipe("own-data")
    loaders = [recipe[key] for key in ("train_dataloader", "test_dataloader")]
    for pipeline in (recipe["scoring_pipeline"], *(loader["dataset"]["pipeline"] for loader in loaders)):
        _resizing(pipeline)["scale"] = (side, side)
    for loader in loaders:
        loader["num_workers"] *= (os.cpu_count() or 1) > 4  # on fewer cores they only get in the model's way
    recipe = with_options({**recipe, "model": model, "tasks": [list(classes)]}, settings)
    refuse_idle_options(with_options(_with_epochs(recipe, 1), options), options)
    return with_options(recipe, options)


def _with_epochs(recipe: dict, epochs: int) -> dict:
    """Unless the user has set them."""
    return with_options(recipe, {"stages.base.epochs": recipe["stages"]["base"].get("epochs", epochs)})


@dataclass(frozen=True)
class FineTuning:
    """Different images must have different ids, across both splits."""

    recipe: dict
    start: ProposalDETR
    train: Sequence[ImageRecord]
    held_out: Sequence[ImageRecord]
    out: Path
    images_seen: int  # over all epochs, which are at least 4 and at most 100
    device: str
    notes: Sequence[str]  # on the data, for the user

    @contextmanager
    def claimed(self) -> Iterator[Path | None]:
        """Hold the model's folder, and give a folder to work in, or ``None`` if this job is already done.

        The work survives a kill, so that the same command resumes, and is deleted when the job ends.
        """
        images = [*self.train, *self.held_out]
        settings = flat_settings(self.recipe) | data_digests([Annotations(self.out, images)], images)
        settings["weights"] = _digest(
            item.cpu().numpy().tobytes() for item in self.start.state_dict().values()
        )
        outputs = {"model": (MODEL_FILE, REPORT_FILE, REPORT_PAGE)}
        with claim(
            self.out, self._scheduled(), settings, outputs, [self.out / EXEMPLARS, self.out / TRAINING]
        ):
            work = (
                self.out / TRAINING / _digest([json.dumps(settings, sort_keys=True).encode()])[:WORK_DIGITS]
            )
            for note in self.notes:
                print(f"note: {note}", flush=True)
            yield None if (self.out / MODEL_FILE).exists() else work  # the model is written last
            for ours in work.parent.glob("[0-9a-f]" * len(work.name)):  # also of earlier tries that failed
                shutil.rmtree(ours)
            with suppress(OSError):
                work.parent.rmdir()

    def _scheduled(self) -> dict:
        return _with_epochs(self.recipe, min(max(round(self.images_seen / len(self.train)), 4), 100))

    def finishing(self) -> AbstractContextManager[Path]:
        """The folder to write the model, its report and its exemplars to."""
        return Outputs(self.out, "model").replacing(last=MODEL_FILE)

    def run(self, work: Path, with_teacher: bool = False) -> ProposalDETR:
        """Train from ``start``, which with ``with_teacher`` also labels its own classes in the images."""
        recipe = self._scheduled()
        recipe.update(data_root=str(work / "data"), load_from=str((work / "start.safetensors").absolute()))
        recipe.setdefault("feature_cache", self._usual_cache(work))
        checkpoints = recipe["default_hooks"]["checkpoint"]
        checkpoints["interval"] = checkpoints["interval"] or max(_CHECKPOINT_IMAGES // len(self.train), 1)
        if with_teacher:
            recipe["pseudo_labels"]["previous"] = str((work / "teacher.safetensors").absolute())
            save_model(work / "teacher.safetensors", self.start.state_dict(), self.start.cfg.to_dict())
        state = self.start.trainable_state(TaskClasses.at_task(recipe["tasks"]))
        weights = safetensors.torch.save({key: item.cpu() for key, item in state.items()})
        write_atomically(work / "start.safetensors", weights)
        for split, images in (("train", self.train), ("val", self.held_out)):
            self._write_split(work / "data", split, images)
        run_recipe(recipe, work, brief=True, device=self.device)
        return load_start(work)

    def _write_split(self, folder: Path, split: str, images: Sequence[ImageRecord]) -> None:
        """At the model's own size, so that a large photo is decoded once and not in every epoch."""
        resizing, copies = _resizing(self.recipe["scoring_pipeline"]), []
        for image in tracked(images, "Reading"):
            copy = image.resized(folder / "images" / f"{image.id}.bmp", *resizing["scale"])
            if not copy.path.exists():
                how = {key: resizing[key] for key in ("interpolation", "backend")}
                save_image(
                    copy.path, as_image(mmcv.imresize(read_pixels(image.path), resizing["scale"], **how))
                )
            copies.append(copy)
        write_coco(folder / f"instances_{split}.json", copies)

    def detector(self, model: ProposalDETR, work: Path) -> Detector:
        """On the features that training left."""
        detector = Detector(model, self.device)
        if isinstance(cache := self.recipe.get("feature_cache", self._usual_cache(work)), str):
            limit = self.recipe.get("feature_cache_gb", DEFAULT_LIMIT_GB)
            model.feature_cache = FeatureCache(model.backbone, Path(cache).expanduser(), limit)
        return detector

    def _usual_cache(self, work: Path) -> str | None:
        return str(work / "features") if self.device == "cpu" else None

    def exemplars(self, work: Path, classes: Sequence[str]) -> list[ImageRecord]:
        """The training images that the memory keeps for ``classes``, with the labels that training had."""
        reasons = Memory.load(work / _STAGE / MEMORY_FILE).images
        known = {*self.recipe["tasks"][0], UNKNOWN}
        return [
            replace(image, objects=tuple(item for item in image.objects if item.name in known))
            for image in self.train
            if any(reason["class"] in classes for reason in reasons.get(image.id, []))
        ]

    @staticmethod
    def losses(work: Path) -> list[tuple[int, float]]:
        """By step, from MMEngine's logs. A resumed run has several, and a killed one may end mid-line."""
        logs = sorted(work.glob(f"{_STAGE}/*/vis_data/scalars.json"))
        entries = [
            json.loads(line) for log in logs for line in log.read_text().splitlines() if line.endswith("}")
        ]
        return sorted({entry["step"]: entry["loss"] for entry in entries if "loss" in entry}.items())


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
