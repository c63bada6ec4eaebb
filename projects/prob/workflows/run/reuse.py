"""Start a run from the tasks that another run has finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmengine import Config, init_default_scope

from ...datasets.protocol.memory import MEMORY_FILE, Memory
from ...engine.checkpoints import MODEL_FILE, load_from_path, save_model
from ...engine.settings import naming_mistakes
from ...errors import InputError, some_of
from ...files import file_digest, read_json, write_atomically, write_json
from ...models.class_rows import stored_classes
from .folder import differing_keys, has_weights, stored_settings
from .planning import Stage

ORIGIN_FILE = "origin.json"


class FinishedTask(NamedTuple):
    """A run's folder, and the last of its tasks to take over."""

    folder: Path
    task: int = 1


def reuse_stages(source: FinishedTask, stages: Sequence[Stage], settings: dict[str, Any]) -> None:
    """Copy the models of the stages up to ``source.task``, and the memories if their policies are ours.

    Each stage notes where its model is from, and in which of ``settings`` that run differs.
    """
    if not 1 <= source.task <= stages[-1].task:
        raise InputError(f"There is no task {source.task}: the tasks are 1 to {stages[-1].task}.")
    if (theirs := stored_settings(source.folder)) is None:
        raise InputError(f"{source.folder} is not the folder of a run.")
    taken = {stage.name: stage for stage in stages if stage.task <= source.task}
    states = {name: _fitted_state(source.folder / name / MODEL_FILE, stage) for name, stage in taken.items()}
    memories = {
        name: source.folder / name / MEMORY_FILE for name, stage in taken.items() if stage.memory_policy
    }
    if not all(
        path.exists() and Memory.load(path).policy == taken[name].memory_policy
        for name, path in memories.items()
    ):
        memories = {}
    for name, state in states.items():
        if state is None:
            continue
        folder, digest = taken[name].folder, file_digest(source.folder / name / MODEL_FILE).hex()
        origin = {
            "run": str(source.folder),
            "model_sha256": digest,
            "differs_in": differing_keys(theirs, settings),
        }
        write_json(folder / ORIGIN_FILE, origin)
        if name in memories:
            write_atomically(folder / MEMORY_FILE, memories[name].read_bytes())
        save_model(folder / MODEL_FILE, state, taken[name].config)


def origin_of(stage: Stage) -> dict[str, Any] | None:
    """What ``reuse_stages`` noted, or ``None`` for a stage that was trained here."""
    is_reused = (stage.folder / ORIGIN_FILE).exists() and not any(stage.folder.glob("*.pth"))
    return read_json(stage.folder / ORIGIN_FILE) if is_reused else None


def describe_origin(stage: str, origin: dict[str, Any]) -> str:
    """A line for the user."""
    differences = f", a run with other {some_of(origin['differs_in'])}" if origin["differs_in"] else ""
    return f"{stage}: its model is from {origin['run']}{differences}"


def _fitted_state(path: Path, stage: Stage) -> dict[str, torch.Tensor] | None:
    """The weights in ``path`` for this stage's model, or ``None`` if the stage has them already."""
    if not path.exists():
        raise InputError(f"{path.parents[1]} has not finished {stage.name}.")
    if has_weights(stage.folder):
        if (origin_of(stage) or {}).get("model_sha256") == file_digest(path).hex():
            return None
        raise InputError(
            f"{stage.folder} has weights of its own, which are left as they are. Use another folder."
        )
    state = load_from_path(path)["state_dict"]
    if (known := stored_classes(state).known) != stage.classes.known:
        raise InputError(
            f"{path} knows {list(known)}, but this recipe's {stage.name} knows {list(stage.classes.known)}."
        )
    init_default_scope("mmdet")
    with naming_mistakes(stage.config), torch.random.fork_rng([]):
        torch.manual_seed(0)  # for an extra loss that the other run lacked
        detector = MODELS.build(Config(stage.config).model)
    state = detector.grown_state(state)
    if misfits := detector.misfits(state):
        raise InputError(
            f"{path} is of another architecture than this recipe: it differs in {some_of(misfits, 3)}."
        )
    return state
