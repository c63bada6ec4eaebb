"""The Numba kernel of dropout."""

import numba
import numpy as np
from torch import Tensor

from .jit import compiled
from .threads import launch


@compiled()
def _zero_part(
    part: np.intp, parts: int, elements: np.ndarray, threshold: np.uint64, seed: np.uint64
) -> None:
    start = len(elements) * part // parts
    share = elements[start : len(elements) * (part + 1) // parts]
    for index in range(len(share)):
        # SplitMix64 (Steele et al., 2014) jumps to any place in its sequence, so threads do not matter.
        bits = seed + np.uint64(start + index) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        share[index] *= bits >= threshold


@compiled(parallel=True)
def _zero(parts: int, arguments: tuple) -> None:
    for part in numba.prange(parts):
        _zero_part(np.intp(part), parts, *arguments)


def zero_some(elements: Tensor, rate: float, seed: int) -> None:
    """Zero each of these integers with the probability ``rate``."""
    launch(_zero_part, _zero, elements, np.uint64(rate * 2**64), np.uint64(seed))
