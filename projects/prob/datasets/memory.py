"""The exemplar memory: which images to replay, and why each was kept."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..files import check_format_version, read_json, write_json
from .records import Box

FORMAT_VERSION = 1
MEMORY_FILE = "memory.json"
STRATEGIES = ("objectness", "random")


class Candidate(NamedTuple):
    """One labelled object of a new class."""

    image_id: str
    name: str
    box: Box
    objectness: float | None


@dataclass(frozen=True)
class MemoryPolicy:
    """How exemplars are chosen.

    Args:
        budget: The most images that the memory may hold.
        per_class: Objects taken from each new class: half with the highest objectness, half the lowest.
        strategy: ``objectness``, or ``random`` for the PROB-IL ablation.
    """

    budget: int
    per_class: int = 50
    strategy: str = "objectness"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.strategy not in STRATEGIES:
            raise InputError(f"The exemplar strategy is {self.strategy!r}; choose one of {STRATEGIES}.")
        if self.per_class < 1:
            raise InputError(f"`per_class` is {self.per_class}; keep at least one exemplar of each class.")

    def check_room_for(self, classes: Sequence[str]) -> None:
        if self.budget < len(classes):
            raise InputError(
                f"A memory of {self.budget} images cannot keep {len(classes)} classes; raise it."
            )


@dataclass(frozen=True)
class Memory:
    classes: list[str]  # all known ones
    images: dict[str, list[dict]]  # image id to the reasons for keeping it
    policy: MemoryPolicy

    @property
    def classes_without_exemplars(self) -> list[str]:
        kept = {reason["class"] for reasons in self.images.values() for reason in reasons}
        return [name for name in self.classes if name not in kept]

    def save(self, path: Path) -> None:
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
    earlier: Memory | None, candidates: Iterable[Candidate], classes: Sequence[str], policy: MemoryPolicy
) -> Memory:
    """Join the exemplars among ``candidates`` with the earlier memory, within the budget.

    The order of the candidates has no effect, and every class that has an exemplar keeps at least one.
    """
    policy.check_room_for(classes)
    rng = np.random.default_rng([policy.seed, zlib.crc32(json.dumps(list(classes)).encode())])
    by_class = defaultdict(list)
    for candidate in sorted(candidates):
        by_class[candidate.name].append(candidate)
    images = defaultdict(
        list, {key: list(reasons) for key, reasons in earlier.images.items()} if earlier else {}
    )
    for name in classes:
        for why, chosen in _choose(by_class[name], policy, rng).items():
            for rank, (image_id, _, box, objectness) in enumerate(chosen, start=1):
                reason = {"class": name, "why": why, "rank": rank, "objectness": objectness, "box": list(box)}
                images[image_id].append(reason)
    kept = _subsample(images, policy.budget, rng)
    return Memory(list(classes), {image_id: images[image_id] for image_id in kept}, policy)


def _choose(
    candidates: list[Candidate], policy: MemoryPolicy, rng: np.random.Generator
) -> dict[str, list[Candidate]]:
    count = min(policy.per_class, len(candidates))
    if policy.strategy == "random":
        return {"random": [candidates[index] for index in rng.permutation(len(candidates))[:count]]}
    ranked = sorted(candidates, key=lambda candidate: -(candidate.objectness or 0))
    return {
        "highest objectness": ranked[: count - count // 2],
        "lowest objectness": ranked[::-1][: count // 2],
    }


def _subsample(images: dict[str, list[dict]], budget: int, rng: np.random.Generator) -> list[str]:
    """A random choice of images, in which each class's first goes ahead of all others."""
    ids = sorted(images)
    shuffled = [ids[index] for index in rng.permutation(len(ids))]
    first_of_class = {reason["class"]: key for key in reversed(shuffled) for reason in images[key]}
    essential = set(first_of_class.values())
    return sorted(sorted(shuffled, key=lambda key: key not in essential)[:budget])
