"""The usual names of splits. Any other name says nothing of what a split is for."""

import re

TRAIN, VALIDATION, TEST = "train", "val", "test"
_NAMES = {TRAIN: "train|training|trainval", VALIDATION: "val|valid|validation", TEST: "test|testing|test.dev"}


def role_of(name: str) -> str | None:
    """In any case, and with a year as in COCO's ``val2017``."""
    return next((role for role, names in _NAMES.items() if re.fullmatch(rf"({names})\d*", name, re.I)), None)
