"""Weights that have a row for each class. The rows go by name, so that a later task can add classes."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from ..classes import TaskClasses

CLASS_NAMES_KEY = "bbox_head._extra_state"
CLASSIFIER_KEYS = ("bbox_head.classifier.weight", "bbox_head.classifier.bias")
PRIOR_LOGIT = -math.log(99)  # a probability of 0.01


def encode_classes(classes: TaskClasses) -> Tensor:
    """In the state dict, the names reach every way of loading weights; as bytes, they suit safetensors."""
    return torch.tensor(list(json.dumps(classes.names).encode()), dtype=torch.uint8)


def stored_classes(state: Mapping[str, Tensor]) -> TaskClasses:
    """The classes of a detector's state dict."""
    return TaskClasses.from_names(json.loads(bytes(state[CLASS_NAMES_KEY].tolist())))


def _untrained_row(name: str, like: Tensor) -> Tensor:
    """A bias at the prior, or weights as ``nn.Linear`` draws them, but seeded by the class's name.

    Under the run's own seed, the first new class would get the very row that unknown started from.
    """
    if like.ndim == 0:
        return like.new_tensor(PRIOR_LOGIT)
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    return (torch.empty(len(like)).uniform_(-1, 1, generator=generator) / len(like) ** 0.5).to(like)


def with_classes(state: Mapping[str, Tensor], classes: TaskClasses, keys: Iterable[str]) -> dict[str, Tensor]:
    """A state dict for other ``classes``. In the tensors ``keys``, a new class gets an untrained row."""
    labels = {name: label for label, name in enumerate(stored_classes(state).names)}

    def rows(old: Tensor) -> Tensor:
        return torch.stack(
            [old[labels[name]] if name in labels else _untrained_row(name, old[0]) for name in classes.names]
        )

    moved = {key: rows(state[key]) for key in keys if key in state}
    return {**state, **moved, CLASS_NAMES_KEY: encode_classes(classes)}
