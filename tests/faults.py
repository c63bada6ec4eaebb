"""Run a `prob` command in a process of its own, with a fault at a chosen file operation."""

import errno
import multiprocessing
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["prob_owod.workflows.finetune.teach", "timm.optim", "torch._dynamo", "numba.np.linalg"]
)
_CHANGES = {"os.rename": 1, "os.remove": 0, "os.rmdir": 0, "os.mkdir": 0}  # which argument is the path


class Attempt(NamedTuple):
    status: int
    operations: list[str]  # such as "os.rename /path", or "read /path" and "write /path"
    errors: str


def attempt(arguments, watched, fault=None, moment=None):
    """``fault`` is kill, interrupt or full disk. ``moment`` counts the operations below ``watched``."""
    with TemporaryDirectory() as notes:
        settings = (list(map(str, arguments)), tuple(map(str, watched)), fault, moment, Path(notes))
        process = _PROCESSES.Process(target=_run, args=settings)
        process.start()
        process.join()
        operations, errors = (Path(notes, name).read_text() for name in ("operations", "errors"))
    return Attempt(process.exitcode, operations.splitlines(), errors)


def _run(arguments, watched, fault, moment, notes):
    import torch

    from prob_owod import cli
    from prob_owod.workflows.finetune import train

    torch.set_num_threads(1)
    train._SIDES = [(0, 112, 112)]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(notes / "errors", os.O_WRONLY | os.O_CREAT), 2)
    log, seen = os.open(notes / "operations", os.O_WRONLY | os.O_CREAT), []

    def on_event(event, details):
        if event == "open":
            kind, path = "write" if details[2] & (os.O_WRONLY | os.O_RDWR) else "read", details[0]
        elif event in _CHANGES:
            kind, path = event, details[_CHANGES[event]]
        else:
            return
        if not str(path).startswith(watched):
            return
        seen.append(kind)
        os.write(log, f"{kind} {path}\n".encode())
        if fault == "full disk" and len(seen) > moment and kind == "write":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        if fault in ("kill", "interrupt") and len(seen) - 1 == moment:
            signal.raise_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)

    sys.addaudithook(on_event)
    sys.argv = ["prob", *arguments]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cli.main()
