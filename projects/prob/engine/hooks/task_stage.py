"""The start and the end of a training stage."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import HOOKS
from mmengine.dist import broadcast, master_only
from mmengine.hooks import Hook
from mmengine.optim import BaseOptimWrapper
from mmengine.runner import EpochBasedTrainLoop, Runner, set_random_seed
from torch import nn

from ...errors import InputError
from ..checkpoints import FORMAT_VERSION, MODEL_FILE, VERSION_KEY, save_model
from ..interface import detector_of
from ..plain_config import config_to_json, inference_config
from ..settings import check_unread_keys, nearest_key, refuse_recipe_keys


def _by_epoch(runner: Runner) -> bool:
    return isinstance(runner.train_loop, EpochBasedTrainLoop)


def _check_parameter_names(runner: Runner) -> None:
    names = [name for name, _ in detector_of(runner).named_parameters()]
    if getattr(detector_of(runner), "as_two_stage", False):  # which may be switched on in any of our recipes
        names.append("reference_points")
    for key in ((runner.cfg.get("optim_wrapper") or {}).get("paramwise_cfg") or {}).get("custom_keys", {}):
        if not any(key in name for name in names):
            nearest = nearest_key(key, sorted({part for name in names for part in name.split(".")}))
            origin = ", or a recipe's `backbone_lr`," * (key == "backbone")
            raise InputError(
                f"{key!r} in `custom_keys`{origin} matches no parameter that trains. "
                f"The nearest is {nearest!r}."
            )


@HOOKS.register_module()
class TaskStageHook(Hook):
    """Lets training start from an earlier task's weights, and saves ``model.safetensors`` at its end.

    Args:
        initial_weights: The same as ``load_from``, which a bare ``--resume`` clears even if there is no
            checkpoint to resume from yet.
    """

    priority = "HIGH"

    def __init__(self, initial_weights: str | None = None) -> None:
        self.initial_weights = initial_weights
        self._loaded = False

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._loaded = True
        # Only training builds the optimizer. In a test, new classes would have random weights.
        trains = isinstance(runner.optim_wrapper, BaseOptimWrapper)
        if trains and "state_dict" in checkpoint and hasattr(detector_of(runner), "grown_state"):
            checkpoint["state_dict"] = detector_of(runner).grown_state(checkpoint["state_dict"])

    def before_train(self, runner: Runner) -> None:
        config = runner.cfg.to_dict()
        refuse_recipe_keys(config)
        check_unread_keys(config)
        _check_parameter_names(runner)
        # A config that cannot be saved should fail now, not after the training.
        config_to_json(inference_config(config))
        if self.initial_weights and not self._loaded:
            runner.load_checkpoint(self.initial_weights)
        if (
            _by_epoch(runner)
            and runner.epoch < runner.max_epochs
            and runner.iter != runner.epoch * len(runner.train_dataloader)
        ):
            raise InputError(
                f"The checkpoint in {runner.work_dir} was trained with another number of ranks or batches. "
                "Resume with the same, or delete its epoch_*.pth to start this stage again."
            )
        if "worker_init_fn" not in runner.cfg.train_dataloader:
            # MMEngine's gives the workers the same seeds in every epoch; PyTorch's follow the epoch's seed.
            runner.train_dataloader.worker_init_fn = None

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"][VERSION_KEY] = FORMAT_VERSION

    def before_train_epoch(self, runner: Runner) -> None:
        # Checkpoints hold no random state. A seed for each epoch lets a resumed run draw the same numbers.
        set_random_seed(
            int(np.random.SeedSequence([runner.seed, runner.rank, runner.epoch]).generate_state(1)[0])
        )
        if _by_epoch(runner):
            # Nor do they hold gradients, so each epoch ends with a step. The model is only for a warning.
            runner.optim_wrapper.initialize_count_status(nn.Identity(), 0, len(runner.train_dataloader))

    def after_train_epoch(self, runner: Runner) -> None:
        if not all(weights.isfinite().all() for weights in runner.model.parameters()):
            raise FloatingPointError(
                "The epoch's last step left weights that are not finite. Lower the learning rate."
            )
        # A backbone's batch norms drift apart on the ranks, and only rank 0's are saved.
        for buffer in runner.model.buffers():
            broadcast(buffer)

    @master_only
    def after_train(self, runner: Runner) -> None:
        save_model(Path(runner.work_dir, MODEL_FILE), detector_of(runner).state_dict(), runner.cfg.to_dict())
