"""What the hooks ask of a detector. ``OpenWorldDetector`` has all of it."""

from typing import Any

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ..errors import InputError


def detector_of(runner: Runner) -> Any:
    """The runner's model, without the wrapper for several ranks."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def require_methods(runner: Runner, asker: str, *methods: str) -> None:
    """Refuse now, and not after the training, a detector that lacks one of these."""
    detector = detector_of(runner)
    if missing := [f"`{name}`" for name in methods if not hasattr(detector, name)]:
        raise InputError(
            f"{asker} needs the detector's {', '.join(missing)}, which {type(detector).__name__} lacks. "
            "Use an open-world detector such as PROBDETR or PROBDINO, or subclass OpenWorldDetector."
        )
