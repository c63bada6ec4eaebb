"""The exemplar memory: which images to replay, and why each was kept."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...files import check_format_version, read_json, write_json
from ..formats.records import Box

FORMAT_VERSION = 1
MEMORY_FILE = "memory.json"


class Candidate(NamedTuple):
    """One labelled object of a new class."""

    image_id: str
    name: str
    box: Box
    objectness: float | None = None  # of the query that is matched to it
    embedding: np.ndarray | None = None  # that query, (D,)


Selector = Callable[[list[Candidate], int, np.random.Generator], dict[str, list[Candidate]]]


@dataclass(frozen=True)
class MemoryPolicy:
    """How exemplars are chosen.

    Args:
        budget: The most images that the memory may hold.
        per_class: Objects taken from each new class.
        strategy: A name in ``EXEMPLAR_SELECTORS``, or a config with that as its ``type``.
    """

    budget: int
    per_class: int = 50
    strategy: str | dict = "objectness"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.per_class < 1:
            raise InputError(f"`per_class` is {self.per_class}; keep at least one exemplar of each class.")

    def check_room_for(self, classes: Sequence[str]) -> None:
        """Refuse a budget that has no image for each class."""
        if self.budget < len(classes):
            raise InputError(
                f"A memory of {self.budget} images cannot keep {len(classes)} classes; raise it."
            )


@dataclass(frozen=True)
class Memory:
    """What ``memory.json`` holds."""

    classes: list[str]  # all known ones
    images: dict[str, list[dict]]  # image id to the reasons for keeping it
    policy: MemoryPolicy

    @property
    def classes_without_exemplars(self) -> list[str]:
        """Those that had no object to choose."""
        kept = {reason["class"] for reasons in self.images.values() for reason in reasons}
        return [name for name in self.classes if name not in kept]

    def save(self, path: Path) -> None:
        """As JSON, whole or not at all."""
        content = {
            "format_version": FORMAT_VERSION,
            "policy": asdict(self.policy),
            "classes": self.classes,
            "classes_without_exemplars": self.classes_without_exemplars,
            "images": [{"id": image_id, "reasons": reasons} for image_id, reasons in self.images.items()],
        }
        write_json(path, content)

    @classmethod
    def load(cls, path: Path) -> "Memory":
        """The inverse of ``save``."""
        if not path.is_file():
            raise InputError(f"There is no memory at {path}. Train the stage that writes it first.")
        content = read_json(path)
        try:
            check_format_version(path, content.get("format_version"), FORMAT_VERSION)
            images = {entry["id"]: entry["reasons"] for entry in content["images"]}
            return cls(content["classes"], images, MemoryPolicy(**content["policy"]))
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a whole exemplar memory: {error!r}.") from error


def update_memory(
    earlier: Memory | None,
    candidates: Iterable[Candidate],
    classes: Sequence[str],
    policy: MemoryPolicy,
    select: Selector,
) -> Memory:
    """Join the ``candidates`` that ``select`` chooses with the earlier memory, within the budget.

    The order of the candidates has no effect, and every class that has an exemplar keeps at least one.
    """
    policy.check_room_for(classes)
    rng = np.random.default_rng([policy.seed, zlib.crc32(json.dumps(list(classes)).encode())])
    by_class = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: candidate[:4]):
        by_class[candidate.name].append(candidate)
    images = defaultdict(
        list, {key: list(reasons) for key, reasons in earlier.images.items()} if earlier else {}
    )
    for name in filter(by_class.get, classes):
        for why, chosen in select(by_class[name], min(policy.per_class, len(by_class[name])), rng).items():
            for rank, (image_id, _, box, objectness, _) in enumerate(chosen, start=1):
                reason = {"class": name, "why": why, "rank": rank, "objectness": objectness, "box": list(box)}
                images[image_id].append(reason)
    kept = _subsample(images, policy.budget, rng)
    return Memory(list(classes), {image_id: images[image_id] for image_id in kept}, policy)


def _subsample(images: dict[str, list[dict]], budget: int, rng: np.random.Generator) -> list[str]:
    """A random choice of images, in which each class's first goes ahead of all others."""
    ids = sorted(images)
    shuffled = [ids[index] for index in rng.permutation(len(ids))]
    first_of_class = {reason["class"]: key for key in reversed(shuffled) for reason in images[key]}
    essential = set(first_of_class.values())
    return sorted(sorted(shuffled, key=lambda key: key not in essential)[:budget])
