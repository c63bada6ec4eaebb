"""A run's folder: one run at a time, and only ever the same run."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...datasets.formats.records import Annotations, ImageRecord
from ...datasets.images.checking import checked_digest
from ...engine.plain_config import config_to_json
from ...errors import InputError
from ...files import check_format_version, lock_folder, read_json, write_json
from ...outputs import RUN_FILE, TRAINING, Outputs, read_record, write_record
from .idle_options import has_no_effect

FORMAT_VERSION = 1
DATA_DIGESTS = ("annotations", "images")
WEIGHT_DIGESTS = ("weights", "initial weights")
# These may change between one start and the next: they are no part of the protocol.
INCIDENTAL = {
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
Settings = dict[str, Any]


def flat_settings(config: dict) -> Settings:
    """Each setting that is not incidental by its dotted name, as JSON holds it."""

    def flatten(part: dict, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in part.items():
            if key not in INCIDENTAL:
                yield from (
                    flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
                )

    settings = dict(flatten(json.loads(config_to_json(config)), ""))
    if settings.get("model.type") == "ProposalDETR":  # format 1 has one name for both detectors
        settings["model.type"] = "PROBDETR"
    return settings


def data_digests(splits: Iterable[Annotations], images: Iterable[ImageRecord]) -> Settings:
    """The ``DATA_DIGESTS``. Raises at the first of the ``images`` that would stop a run."""
    digest = hashlib.sha256()
    for annotations in splits:
        digest.update(
            json.dumps([(image.id, image.repeats, image.objects) for image in annotations.images]).encode()
        )
    return {"annotations": digest.hexdigest(), "images": checked_digest(images)}


def stored_settings(folder: Path) -> Settings | None:
    """Those of the run in ``folder``, if there is one."""
    if not (folder / RUN_FILE).exists():
        return None
    stored = read_json(folder / RUN_FILE)
    check_format_version(folder / RUN_FILE, stored.get("format_version"), FORMAT_VERSION)
    return _movable(stored["settings"], folder)


def differing_keys(first: Settings, second: Settings) -> list[str]:
    """Sorted. A run's first weights count only if both have them, since they may have been deleted."""
    keys = {*first, *second} - ({"initial weights"} - (first.keys() & second.keys()))
    return sorted(key for key in keys if first.get(key) != second.get(key))


def has_weights(folder: Path, patterns: Iterable[str] = ("*",)) -> bool:
    """Whether training has left a checkpoint or a model there."""
    return any(
        path.suffix in (".pth", ".safetensors") for pattern in patterns for path in folder.glob(pattern)
    )


@contextmanager
def claim(
    folder: Path,
    recipe: dict,
    settings: Settings,
    outputs: Mapping[str, Iterable[str]],
    workplaces: Iterable[Path],
    adopts: Callable[[Settings], bool] = lambda stored: False,
) -> Iterator[None]:
    """Hold ``folder`` for the run of ``recipe``.

    Args:
        settings: What makes the run this run: the recipe's ``flat_settings``, and digests.
        outputs: The groups of files that it is going to write.
        workplaces: The folders in which it is going to work.
        adopts: Whether a run with other stored settings can go on as this one.
    """
    settings = _movable(settings, folder)
    with lock_folder(folder):
        if (stored := stored_settings(folder)) is not None:
            _check_same_run(folder, recipe, stored, settings, adopts)
        elif taken := [path for path in workplaces if path.exists()]:
            raise InputError(
                f"{taken[0]} is not from a run of ours and is left as it is. Use another folder."
            )
        for group, names in outputs.items():
            Outputs(folder, group).check(names)
        write_record(folder, read_record(folder))
        write_json(folder / RUN_FILE, {"format_version": FORMAT_VERSION, "settings": settings})
        yield


def _movable(settings: Settings, folder: Path) -> Settings:
    """With the paths that lead into ``folder`` starting from there."""
    inside = f"{folder.absolute()}{os.sep}"
    return {
        key: value.removeprefix(inside) if isinstance(value, str) else value
        for key, value in settings.items()
    }


def _check_same_run(
    folder: Path, recipe: dict, stored: Settings, settings: Settings, adopts: Callable[[Settings], bool]
) -> None:
    # A run that failed before its first checkpoint has nothing to protect, and its settings may be the cause.
    if not has_weights(folder, ("*", "t*-*/*", f"{TRAINING}/*/t*-*/*")):
        return
    changed = differing_keys(stored, settings)
    # Version 0.1.0 took settings that have no effect. To go on with such a run, the user leaves them out.
    stored_keys = (key for key in changed if key in stored and key not in (*DATA_DIGESTS, *WEIGHT_DIGESTS))
    idle = {key for key in stored_keys if has_no_effect(recipe, key, stored[key])}
    changed = [key for key in changed if key not in idle]
    in_effect = {key: stored[key] for key in stored.keys() - idle} | {
        key: settings[key] for key in idle & settings.keys()
    }
    if changed and not adopts(in_effect):
        raise InputError(
            f"{folder} holds a run with other {', '.join(changed[:5])}. "
            "Resume it as it was started, or use another folder."
        )
