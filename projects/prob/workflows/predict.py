"""Run a stored model over a dataset."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from mmdet.registry import DATASETS
from mmengine.dataset import pseudo_collate
from rich.console import Console
from rich.progress import track

from ..evaluation.matching import Detections
from ..zoo.loading import load_model

Item = TypeVar("Item")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def tracked(items: Sequence[Item]) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, "Detecting", console=console, disable=not console.is_terminal)


@torch.no_grad()
def predict_dataset(model_path: Path, data: Path, split: str | None) -> tuple[dict, Detections]:
    """The model's ``dataset_meta``, and its top 100 for every image in the order of ``read_annotations``."""
    model = load_model(model_path, best_device())
    dataset = DATASETS.build({**model.cfg.test_dataloader.dataset, "data_root": str(data), "split": split})
    found = [
        model.test_step(pseudo_collate([dataset[index]]))[0].pred_instances.numpy()
        for index in tracked(range(len(dataset)))
    ]
    return model.dataset_meta, Detections.join(
        [(image.labels, image.bboxes, image.scores) for image in found]
    )
