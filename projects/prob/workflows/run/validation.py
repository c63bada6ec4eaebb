"""A stage's validation loop, from a recipe's ``validation``."""

from copy import deepcopy
from dataclasses import dataclass

from ...datasets.dataset import unwrapped
from ...datasets.formats.split_roles import TEST, role_of
from ...errors import InputError

_PREFIX = "owod"  # `analyze_logs` takes a key without one for a training step's
_RULES = {
    **dict.fromkeys(("known_mAP", "previous_mAP", "current_mAP"), "greater"),
    **dict.fromkeys(("unknown_recall", "unknown_recall_at_10", "unknown_AP"), "greater"),
    **dict.fromkeys(("A_OSE", "WI"), "less"),
}


@dataclass(frozen=True)
class Validation:
    """A recipe's ``validation``. It sets one of the first two fields.

    Args:
        split: A split that shares no image with those of training and testing.
        hold_out: The share of the training images that is kept from training, to validate on.
        interval: In epochs.
        save_best: The metric by which the best checkpoint is kept, or ``None``.
    """

    split: str | None = None
    hold_out: float = 0
    interval: int = 1
    save_best: str | None = "known_mAP"

    def __post_init__(self) -> None:
        if bool(self.split) == bool(self.hold_out) or not (self.split or 0 < self.hold_out < 1):
            raise InputError("`validation` needs either a `split`, or a `hold_out` between 0 and 1.")
        if self.split and role_of(self.split.rpartition("/")[2]) == TEST:
            raise InputError(
                f"`validation.split` is {self.split!r}, a test split. Use `validation.hold_out`."
            )
        if not (isinstance(self.interval, int) and self.interval > 0):
            raise InputError(f"`validation.interval` is {self.interval!r}; it must be whole epochs, above 0.")
        if self.save_best and self.save_best not in _RULES:
            raise InputError(f"`validation.save_best` is {self.save_best!r}; choose one of {list(_RULES)}.")


def set_validation(config: dict, validation: Validation | None, task: int) -> None:
    """Give a stage's config its ``val_`` keys, unless the recipe has its own."""
    if config.get("val_dataloader"):
        if validation:
            raise InputError("The recipe sets both `validation` and `val_dataloader`. Keep one.")
        return
    train, loader = unwrapped(config["train_dataloader"]["dataset"]), deepcopy(config["test_dataloader"])
    dataset = unwrapped(loader["dataset"])
    dataset.update(view="val", data_root=train["data_root"], split=train.get("split"))
    metrics = config["test_evaluator"]
    metrics = [
        {
            **{key: value for key, value in metric.items() if key != "out_file"},
            "prefix": metric.get("prefix") or _PREFIX,
        }
        for metric in ([metrics] if isinstance(metrics, dict) else metrics)
    ]
    config.update(val_dataloader=loader, val_evaluator=metrics, val_cfg={"type": "NoValLoop"})
    if not validation:
        return
    if validation.split:
        dataset["split"] = validation.split
    else:
        dataset["hold_out"] = train["hold_out"] = validation.hold_out
    config["val_cfg"], config["train_cfg"]["val_interval"] = {"type": "ValLoop"}, validation.interval
    if metric := validation.save_best:
        metric = (
            "known_mAP" if (task, metric) == (1, "previous_mAP") else metric
        )  # task 1 has no previous class
        checkpoint = config.setdefault("default_hooks", {}).setdefault(
            "checkpoint", {"type": "CheckpointHook"}
        )
        checkpoint.update(save_best=f"{metrics[0]['prefix']}/{metric}", rule=_RULES[metric])
