"""From a stored model of format 1 to today's. Those of the paper's detector need nothing."""

from typing import Any

from .settings import drop_unread_keys


def migrated_config(config: dict) -> dict:
    """Format 1 called every untaught detector ``PROBDETR``, and kept keys that have no effect."""
    model = config["model"]
    while model:
        if model.get("type") == "PROBDETR" and "encoder" not in model:
            model["type"] = "ProposalDETR"
        drop_unread_keys({"model": model})
        model = model.get("earlier")
    return config


def migrated_state(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 called a ``TaughtDETR``'s prototypes ``looks``."""
    return {
        key.replace("looks.", "prototypes.")
        if key.endswith(("looks.objects", "looks.photos"))
        else key: value
        for key, value in state.items()
    }
