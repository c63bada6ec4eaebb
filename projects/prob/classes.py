"""Which classes are previous, current and unknown at a task, and which label each has."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .errors import InputError

UNKNOWN = "unknown"


def class_name(text: str) -> str:
    """Without what the eye cannot tell: spaces around it, no-break spaces, and how an accent is encoded."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def spelled_twice(names: Iterable[str]) -> list[list[str]]:
    """Each group of names that differ only in case, or not to the eye."""
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[class_name(name).casefold()].append(name)
    return [group for group in groups.values() if len(group) > 1]


@dataclass(frozen=True)
class TaskClasses:
    """The classes of one task. Labels are ``0..K-1`` in the order learned, and ``K`` is unknown."""

    previous: tuple[str, ...]
    current: tuple[str, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(name, str) and name for name in self.known):
            raise InputError(f"Class names must be text and not empty, got {list(self.known)}.")
        if UNKNOWN in self.known:
            raise InputError(f"{UNKNOWN!r} stands for every class not yet learned; leave it out of the list.")
        if repeated := [name for name, count in Counter(self.known).items() if count > 1]:
            raise InputError(f"Classes {repeated} are listed twice; a class belongs to one task.")

    @classmethod
    def at_task(cls, tasks: Sequence[Sequence[str]], task: int | None = None) -> "TaskClasses":
        """The classes at ``task`` (from 1; by default the last) of a schedule of class lists."""
        if not tasks or any(isinstance(names, str) or not names for names in tasks):
            raise InputError(f"`tasks` must hold one list of class names per task, got {tasks!r}.")
        task = len(tasks) if task is None else task
        if not 1 <= task <= len(tasks):
            raise InputError(f"There is no task {task}: the tasks are 1 to {len(tasks)}.")
        return cls(tuple(name for names in tasks[: task - 1] for name in names), tuple(tasks[task - 1]))

    @classmethod
    def from_known(cls, known: Sequence[str], previous: Sequence[str] = ()) -> "TaskClasses":
        """The classes of a task at which ``known`` are known, and ``previous`` were known before."""
        if strays := [name for name in previous if name not in known]:
            raise InputError(f"The previous classes {strays} are not among the known ones, {list(known)}.")
        return cls(tuple(previous), tuple(name for name in known if name not in previous))

    @classmethod
    def from_meta(cls, dataset_meta: Mapping[str, Sequence[str]]) -> "TaskClasses":
        """From the ``dataset_meta`` of an ``OWODDataset``, or of a model trained on one."""
        return cls.from_names(dataset_meta["classes"], dataset_meta["previous_classes"])

    @classmethod
    def from_names(cls, names: Sequence[str], previous: Sequence[str] = ()) -> "TaskClasses":
        """The inverse of ``names``."""
        return cls.from_known(names[:-1], previous)

    @property
    def known(self) -> tuple[str, ...]:
        """The previous classes and then the current ones, in the order of their labels."""
        return self.previous + self.current

    @property
    def names(self) -> tuple[str, ...]:
        """The name of every label."""
        return (*self.known, UNKNOWN)

    @property
    def unknown_label(self) -> int:
        """Also the index of unknown in anything that has one entry for each label."""
        return len(self.known)

    @property
    def known_labels(self) -> slice:
        """The known classes' part of anything that has one entry for each label."""
        return slice(len(self.known))

    def by_label[Value](self, known: Iterable[Value], unknown: Value) -> list[Value]:
        """One value for each label, from those of the known classes and that of unknown."""
        return [*known, unknown]

    @cached_property
    def _labels(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.known)}

    def labels(self, names: Iterable[str]) -> list[int]:
        """The label of each name; a name that is not known is unknown."""
        unknown = self.unknown_label
        return [self._labels.get(name, unknown) for name in names]
