"""Run a Numba kernel on as many threads as PyTorch uses."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numba
import torch

_pool_in_use = Lock()  # where Numba has no OpenMP, its own pool aborts if two threads call it


def launch(one_part: Callable, all_parts: Callable, *arguments: Any) -> None:
    """``one_part(part, parts, *arguments)`` does a share of the work, and ``all_parts(parts, arguments)``
    calls it in a ``prange``. Tensors must be contiguous, and reach the kernels as arrays.
    """
    arguments = tuple(item.detach().numpy() if isinstance(item, torch.Tensor) else item for item in arguments)
    threads = torch.get_num_threads()
    if threads == 1:  # as in a data-loader worker, where OpenMP would abort after the fork
        one_part(0, 1, *arguments)
        return
    with _pool_in_use:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # starting Numba's pool resets the OpenMP runtime they share
            torch.set_num_threads(threads)
        all_parts(threads, arguments)
