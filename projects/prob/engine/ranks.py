"""Several processes, under torchrun or Slurm."""

import atexit
import gc
import os
from collections.abc import Callable
from typing import Any

import torch
from mmengine.dist import broadcast_object_list, init_dist, is_distributed, is_main_process

from ..compat.devices import init_dist_on_cpus
from ..errors import InputError


def launcher() -> str:
    """MMEngine's name for what started this process. A Slurm job's own shell is no rank of it."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return "pytorch"
    return "slurm" if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 else "none"


def join_ranks(name: str, device: str, **dist_cfg: Any) -> None:
    """Join the process group of the launcher ``name``, if there is one. ``device`` is cpu or cuda."""
    if name == "none" or is_distributed():
        return
    if device not in ("cpu", "cuda"):
        raise InputError(
            f"Several ranks cannot share --device {device}. With `cuda`, each takes its own GPU."
        )
    (init_dist if device == "cuda" else init_dist_on_cpus)(name, **dist_cfg)
    atexit.register(_leave_ranks)


def _leave_ranks() -> None:
    # While a finished runner holds the group, Gloo's threads live on, and may abort Python's exit.
    gc.collect()
    torch.distributed.destroy_process_group()


def by_first_rank[Result](work: Callable[[], Result]) -> Result:
    """Rank 0 does the work, and every rank gets its result or its refusal."""
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = work()
        except (InputError, OSError) as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]
