"""MMEngine on the device that we choose. It has no setting for that, and its launchers assume a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mmengine.device.utils
import torch
from mmengine.dist import init_dist

from . import patched


@contextmanager
def training_on(device: str) -> Iterator[None]:
    """Within it, MMEngine's runners use ``device``, such as ``cpu`` or ``cuda:1``."""
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)
    with patched(mmengine.device.utils, "DEVICE", device.partition(":")[0]):
        yield


def init_dist_on_cpus(launcher: str, **dist_cfg: Any) -> None:
    """MMEngine's ``init_dist``, with ranks that talk through Gloo."""
    with patched(torch.cuda, "set_device", lambda device: None):
        init_dist(launcher, **{**dist_cfg, "backend": "gloo"})
