"""The open-world dataset for MMDetection."""

import colorsys
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..classes import TaskClasses
from ..errors import InputError
from ..process import no_collection
from .formats.records import Annotations, Box, ImageRecord
from .images.pixels import read_pixels
from .protocol.id_lists import IdLists
from .protocol.memory import Memory
from .protocol.views import is_held_out, learn_view, replay_view, whole_view
from .reading import read_joined

VIEWS = ("learn", "replay", "whole", "val", "test")


class PseudoLabel(NamedTuple):
    """A model-labelled object. Its box is in the image's original pixels."""

    box: Box
    label: int
    confidence: float

    @classmethod
    def rows(
        cls, boxes: torch.Tensor, labels: torch.Tensor, confidences: torch.Tensor
    ) -> list["PseudoLabel"]:
        """From tensors of (n, 4), (n,) and (n,). A confidence is at most 1."""
        columns = (map(tuple, boxes.tolist()), labels.tolist(), confidences.clamp(max=1).tolist())
        return list(map(cls, *columns))


def dataset_meta(classes: TaskClasses) -> dict[str, Any]:
    """MMDetection's metainfo. A class keeps its colour from task to task, and unknown is white."""
    hues = (label * 0.618 % 1 for label in range(len(classes.known)))
    colours = [tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, 1)) for hue in hues]
    return {
        "classes": classes.names,
        "previous_classes": classes.previous,
        "palette": classes.by_label(colours, (255,) * 3),
    }


def unwrapped(dataset_config: dict) -> dict:
    """The config inside any wrappers, such as ``RepeatDataset``."""
    return unwrapped(dataset_config["dataset"]) if "dataset" in dataset_config else dataset_config


class _LoadPixels(LoadImageFromFile):
    """``LoadImageFromFile`` on our decoder, so that training sees what ``prob check`` and ``detect`` see."""

    def transform(self, results: dict) -> dict:
        pixels = read_pixels(Path(results["img_path"]))
        shapes = dict.fromkeys(("img_shape", "ori_shape"), pixels.shape[:2])
        return {**results, **shapes, "img": pixels.astype(np.float32) if self.to_float32 else pixels}


@DATASETS.register_module()
class OWODDataset(BaseDetDataset):
    """One task's view of VOC, COCO or YOLO data, read in place.

    Each data sample carries its ``ImageRecord`` as ``record``: the objects as this view labels them,
    in the original pixels. The ``pseudo_labels`` of an image, by its id, join only its ``gt_instances``,
    which then have ``scores``.

    Args:
        tasks: The class schedule: a list of class names for each task.
        data_root: A dataset's folder, or a COCO file.
        split: The split to read, or the path of a VOC id list; or a list with one for each task.
        task: The current task, from 1. By default the last.
        view: ``learn`` has the images with a current class, and only those classes labelled. ``replay``
            has the memory's images, and all known classes. ``whole`` has every image, with the known classes
            and what is called unknown. ``test`` has every image once, and labels the other classes unknown.
            So does ``val``, for the images that ``hold_out`` keeps from training, or else for all.
        hold_out: The share of the images that only the ``val`` view has.
        memory: The memory file, for ``replay``.
        future_as_unknown: Whether training gets the later classes' boxes, as unknown. That is the paper's
            upper bound, and no open-world result.
        id_lists: For a split of M-OWODB or S-OWODB, the fields of ``IdLists``.
        kwargs: The other arguments of ``BaseDetDataset``.
    """

    def __init__(
        self,
        tasks: Sequence[Sequence[str]],
        data_root: str = "",
        split: str | Sequence[str] | None = None,
        task: int | None = None,
        view: str = "learn",
        memory: str | None = None,
        future_as_unknown: bool = False,
        id_lists: dict | None = None,
        hold_out: float = 0,
        **kwargs: Any,
    ) -> None:
        if view not in VIEWS:
            raise InputError(f"The dataset's `view` is {view!r}; choose one of {VIEWS}.")
        if view == "replay" and memory is None:
            raise InputError("The replay view needs `memory`, the file that ExemplarMemoryHook wrote.")
        self.classes = TaskClasses.at_task(tasks, task)
        self.view, self.memory, self.future_as_unknown = view, memory, future_as_unknown
        self.id_lists, self.hold_out = IdLists(**(id_lists or {})), hold_out
        if split is None or isinstance(split, str):
            self.splits = [split]
        elif len(split) == len(tasks):  # the memory holds images of every task so far
            self.splits = [*split[:task]] if view in ("replay", "val") else [split[:task][-1]]
        else:
            raise InputError(f"The dataset's `split` has {len(split)} names for {len(tasks)} tasks.")
        self.pseudo_labels: dict[str, list[PseudoLabel]] = {}
        metainfo = {**dataset_meta(self.classes), **kwargs.pop("metainfo", {})}
        if tuple(metainfo["classes"]) != self.classes.names:
            raise InputError("OWODDataset takes its classes from `tasks`; remove them from `metainfo`.")
        kwargs.setdefault("test_mode", view in ("val", "test"))
        super().__init__(data_root=data_root, metainfo=metainfo, **kwargs)
        for index, step in enumerate(self.pipeline.transforms):
            if type(step) is LoadImageFromFile and step.color_type == "color":
                self.pipeline.transforms[index] = _LoadPixels(step.to_float32)

    def annotations(self) -> Annotations:
        """What the view is taken from."""
        annotations = read_joined(self.data_root, self.splits, self.id_lists)
        if not self.hold_out:
            return annotations
        images = [
            item for item in annotations.images if is_held_out(item, self.hold_out) == (self.view == "val")
        ]
        if not 0 < len(images) < len(annotations.images):
            raise InputError(
                f"A `hold_out` of {self.hold_out} leaves no validation images, or no others, among the "
                f"{len(annotations.images)} of {annotations.source}."
            )
        return replace(annotations, images=images)

    @no_collection()
    def load_data_list(self) -> list[dict]:
        """One entry, with its ``record``, for each image of the view."""
        annotations = self.annotations()
        for note in annotations.check(self.classes.current if self.view == "learn" else self.classes.known):
            print_log(note, "current", logging.WARNING)
        if self.view == "learn":
            images = learn_view(annotations, self.classes, self.future_as_unknown)
        elif self.view == "replay":
            memory = Memory.load(Path(str(self.memory)))
            images = replay_view(annotations, self.classes, memory, self.future_as_unknown)
        elif self.view == "whole":
            images = whole_view(annotations, self.classes)
        else:
            images = annotations.images
        if missing := [image.path for image in images if not image.path.is_file()]:
            raise InputError(f"{len(missing)} listed images are missing, such as {missing[0]}.")
        return [{"record": image} for image in images]  # the rest would double the time to build and pickle

    def get_data_info(self, index: int) -> dict:
        """MMDetection's keys for one image, and its ``record``."""
        info = super().get_data_info(index)
        return {**self._data_info(info["record"]), **info}

    def prepare_data(self, index: int) -> Any:
        """What the pipeline makes of one image, with ``record`` in the data sample."""
        info = self.get_data_info(index)
        record = info["record"]
        packed = self._with_pseudo_labels(info) if record.id in self.pseudo_labels else self.pipeline(info)
        if packed is not None and "data_samples" in packed:
            sample = packed["data_samples"]
            if "ori_shape" in sample:
                record.check_size(*reversed(sample.ori_shape))
            sample.set_field(record, "record", field_type="metainfo")
        return packed

    def _with_pseudo_labels(self, info: dict) -> dict | None:
        real = [PseudoLabel(item["bbox"], item["bbox_label"], 1.0) for item in info["instances"]]
        objects = real + self.pseudo_labels[info["record"].id]
        crowds = {row for row, item in enumerate(info["instances"]) if item["ignore_flag"]}
        # MMDetection's transforms keep only a label with each box, so the object's row travels as its label.
        info["instances"] = [
            {"bbox": list(item.box), "bbox_label": row, "ignore_flag": int(row in crowds)}
            for row, item in enumerate(objects)
        ]
        packed = self.pipeline(info)
        if packed is None:
            return None
        if "data_samples" not in packed:
            raise InputError("With `pseudo_labels`, OWODDataset's own pipeline must end in PackDetInputs.")
        labels = torch.tensor([item.label for item in objects], dtype=torch.long)
        instances, ignored = packed["data_samples"].gt_instances, packed["data_samples"].ignored_instances
        instances.scores = torch.tensor([item.confidence for item in objects])[instances.labels]
        instances.labels, ignored.labels = labels[instances.labels], labels[ignored.labels]
        return packed

    def _data_info(self, image: ImageRecord) -> dict:
        labels = self.classes.labels(item.name for item in image.objects)
        instances = [
            # The benchmarks train on difficult boxes.
            {"bbox": list(item.box), "bbox_label": label, "ignore_flag": int(item.crowd)}
            for item, label in zip(image.objects, labels, strict=True)
        ]
        sizes = {"height": image.height, "width": image.width}
        return {
            "img_id": image.id,
            "img_path": str(image.path),
            **sizes,
            "instances": instances,
        }
