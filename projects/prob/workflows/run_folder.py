"""A run's folder: one run at a time, and only ever the same run."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..datasets.records import Annotations
from ..engine.plain_config import config_to_json
from ..errors import InputError
from ..files import check_format_version, holding, read_json, write_json
from ..outputs import RUN_FILE, TRAINING, Outputs, read_record, write_record
from .idle_options import has_no_effect

FORMAT_VERSION = 1
_DIGESTS = ("annotations", "images", "weights", "initial weights")
# These may change between one start and the next: they are no part of the protocol.
_INCIDENTAL = {
    "data_root",
    "id_lists",
    "compare_with",
    "model_wrapper_cfg",
    "feature_cache",
    "feature_cache_gb",
    "num_workers",
    "default_hooks",
    "env_cfg",
    "visualizer",
    "log_level",
}


def describe_run(recipe: dict, splits: Iterable[Annotations], images_digest: str) -> dict[str, Any]:
    """What makes a run this run: each setting by its dotted name, and digests of the data."""

    def flatten(config: dict, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in config.items():
            if key not in _INCIDENTAL:
                yield from (
                    flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
                )

    digest = hashlib.sha256()
    for annotations in splits:
        digest.update(
            json.dumps([(image.id, image.repeats, image.objects) for image in annotations.images]).encode()
        )
    return {
        **dict(flatten(json.loads(config_to_json(recipe)), "")),
        "annotations": digest.hexdigest(),
        "images": images_digest,
    }


@contextmanager
def claim(
    folder: Path,
    recipe: dict,
    settings: dict[str, Any],
    outputs: Mapping[str, Iterable[str]],
    workplaces: Iterable[Path],
) -> Iterator[None]:
    """Hold ``folder`` for the run of ``recipe``, which ``settings`` describe.

    It is going to write these groups of ``outputs``, and to work in the folders ``workplaces``.
    """
    settings = _movable(settings, folder)
    with holding(folder):
        _check_same_run(folder, recipe, settings, workplaces)
        for group, names in outputs.items():
            Outputs(folder, group).check(names)
        write_record(folder, read_record(folder))
        write_json(folder / RUN_FILE, {"format_version": FORMAT_VERSION, "settings": settings})
        yield


def _movable(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With the paths that lead into ``folder`` starting from there."""
    inside = f"{folder.absolute()}{os.sep}"
    return {
        key: value.removeprefix(inside) if isinstance(value, str) else value
        for key, value in settings.items()
    }


def _in_effect(settings: dict[str, Any]) -> dict[str, Any]:
    """One spelling for settings that train alike, so that runs of earlier releases go on."""
    settings = {key: value for key, value in settings.items() if _INCIDENTAL.isdisjoint(key.split("."))}
    if batches := settings.pop("optim_wrapper.accumulative_counts", None):
        settings["total_batch_size"] = batches * settings.get("train_dataloader.batch_size", 1)
    return {key: "AdamW" if value == "FusedAdamW" else value for key, value in settings.items()}


def _check_same_run(folder: Path, recipe: dict, settings: dict[str, Any], workplaces: Iterable[Path]) -> None:
    run_file = folder / RUN_FILE
    if not run_file.exists():
        if taken := [path for path in workplaces if path.exists()]:
            raise InputError(
                f"{taken[0]} is not from a run of ours and is left as it is. Use another folder."
            )
        return
    stored = read_json(run_file)
    check_format_version(run_file, stored.get("format_version"), FORMAT_VERSION)
    before = _movable(stored["settings"], folder)
    # Version 0.1.0 took settings that have no effect. To go on with such a run, the user leaves them out.
    differing = (key for key in before.keys() - _DIGESTS if before[key] != settings.get(key))
    idle = {key for key in differing if has_no_effect(recipe, key, before[key])}
    before, settings = (
        _in_effect({key: side[key] for key in side.keys() - idle}) for side in (before, settings)
    )
    # Not every stored run has these digests, and the first weights may have been deleted since.
    unpaired = {"images", "initial weights"} - (before.keys() & settings.keys())
    changed = sorted(key for key in {*before, *settings} - unpaired if before.get(key) != settings.get(key))
    # A run that failed before its first checkpoint has nothing to protect, and its settings may be the cause.
    files = (path for pattern in ("*", "t*-*/*", f"{TRAINING}/*/t*-*/*") for path in folder.glob(pattern))
    if changed and any(path.suffix in (".pth", ".safetensors") for path in files):
        raise InputError(
            f"{folder} holds a run with other {', '.join(changed[:5])}. "
            "Resume it as it was started, or use another folder."
        )
