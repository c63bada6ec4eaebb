"""Whether a run may go on under other settings: it may, if they change no stage that has begun."""

import json
from pathlib import Path
from typing import Any

from ...datasets.protocol.memory import MEMORY_FILE
from ...engine.plain_config import config_from_json
from ...errors import InputError
from .data import check_data
from .folder import (
    DATA_DIGESTS,
    INCIDENTAL,
    WEIGHT_DIGESTS,
    data_digests,
    differing_keys,
    flat_settings,
    has_weights,
)
from .planning import Stage, plan_stages


def _stored_recipe(stored: dict[str, Any], recipe: dict) -> dict:
    """The recipe behind a run's ``stored`` settings. What a run does not store is taken from ``recipe``."""
    nested: dict[str, Any] = {}
    for key in stored.keys() - {*DATA_DIGESTS, *WEIGHT_DIGESTS}:
        *parents, name = key.split(".")
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
        place[name] = stored[key]
    return config_from_json(json.dumps(nested)) | {key: recipe[key] for key in recipe.keys() & INCIDENTAL}


def adopt_changes(stored: dict[str, Any], settings: dict[str, Any], recipe: dict, work_dir: Path) -> bool:
    """Whether the run in ``work_dir`` can go on with ``recipe``, which ``settings`` describe.

    The last stage that has begun may also get another exemplar policy. Its memory is then deleted.
    """
    changed = set(differing_keys(stored, settings))
    if changed <= {*DATA_DIGESTS} or changed & {*WEIGHT_DIGESTS}:
        return False
    try:
        before = plan_stages(_stored_recipe(stored, recipe), work_dir)
        begun, after = [stage for stage in before if has_weights(stage.folder)], plan_stages(recipe, work_dir)
        if not begun or len(begun) > len(after):
            return False
        *finished, (last, last_after) = zip(begun, after, strict=False)
        same = all(flat_settings(old.config) == flat_settings(new.config) for old, new in finished)
        if not (same and _without_memory(last) == _without_memory(last_after)):
            return False
        # The digests cover the images of all stages, so those of other later tasks differ.
        if changed & {*DATA_DIGESTS}:
            data = check_data(before)
            if not data_digests(data.splits, data.images).items() <= stored.items():
                return False
    except InputError:
        return False
    if last.memory_policy != last_after.memory_policy:
        (last.folder / MEMORY_FILE).unlink(missing_ok=True)
    return True


def _without_memory(stage: Stage) -> dict[str, Any]:
    hooks = [hook for hook in stage.config["custom_hooks"] if hook["type"] != "ExemplarMemoryHook"]
    return flat_settings({**stage.config, "custom_hooks": hooks})
