"""Clocks, memory and tables."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch


def seconds(work: Callable[[], object], repeats: int = 5, warm_ups: int = 1) -> float:
    """The median."""

    def once() -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return statistics.median([once() for _ in range(warm_ups + repeats)][warm_ups:])


def peak_gigabytes(device: str) -> float:
    """Of the whole process on a CPU, libraries included; of its tensors on a GPU."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def in_new_process(function: Callable, *arguments: Any) -> Any:
    """So that one side's memory and caches are not the other's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
