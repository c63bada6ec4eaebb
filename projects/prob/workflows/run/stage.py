"""Train and test one stage, as far as its folder does not hold that already.

Rank 0 alone looks at the folder, since a shared disk may show each machine something else.
"""

import io
import logging
import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ...datasets.protocol.memory import MEMORY_FILE
from ...engine.checkpoints import MODEL_FILE
from ...engine.hooks.exemplar_memory import ExemplarMemoryHook
from ...engine.plain_config import config_to_python
from ...engine.ranks import by_first_rank, launcher
from ...engine.settings import naming_mistakes
from ...files import file_digest, read_json, write_json
from .planning import Stage
from .progress import RunProgress

METRICS_FILE = "metrics.json"
# MMEngine warns of its own deprecated code, each frozen parameter, a backbone's unused classifier, a constant
# rate, batch norms under accumulation even when they are frozen, and gradients that we never lose.
_ROUTINE_WARNING = re.compile(
    r"deprecated in future|requires_grad=False|state_dict: fc\.bias, fc\.weight\n$"
    r"|skip saving parameter schedulers|Gradient accumulative|Resumed iteration number"
)


def is_trained(stage: Stage) -> bool:
    """Whether its folder holds its model."""
    return (stage.folder / MODEL_FILE).exists()


def _lacks_memory(stage: Stage) -> bool:
    return bool(stage.memory_policy) and not (stage.folder / MEMORY_FILE).exists()


def run_stage(stage: Stage, progress: RunProgress) -> dict[str, dict]:
    """Returns the stage's report under each protocol."""
    trains, lacks_memory = by_first_rank(lambda: (not is_trained(stage), _lacks_memory(stage)))
    if trains:
        checkpoints = by_first_rank(lambda: _checkpoints(stage))
        options = {"resume": True, "load_from": str(checkpoints[-1])} if checkpoints else {}
    elif not lacks_memory and (stored := by_first_rank(lambda: _stored_reports(stage))) is not None:
        progress.say(f"{stage.name}: already done")
        return stored
    else:
        options = {"load_from": str(stage.folder / MODEL_FILE)}
    with naming_mistakes(stage.config), _quiet_runner(stage, progress, **options) as runner:
        runner.test_loop  # noqa: B018 (built now, so that a mistake in it does not wait for the training)
        if trains:
            with redirect_stdout(io.StringIO()) if progress.brief else nullcontext():
                runner.train()
        reports = _by_protocol(runner.test())
        if lacks_memory and not trains:
            next(hook for hook in runner.hooks if isinstance(hook, ExemplarMemoryHook)).after_train(runner)
    by_first_rank(lambda: _finish(stage, reports))
    return reports


def _checkpoints(stage: Stage) -> list[Path]:
    """Oldest first. MMEngine's own note of the last one is not written atomically."""
    return sorted(stage.folder.glob("epoch_*.pth"), key=lambda path: int(path.stem.removeprefix("epoch_")))


def _model_digest(stage: Stage) -> str:
    return file_digest(stage.folder / MODEL_FILE).hex()


def _stored_reports(stage: Stage) -> dict[str, dict] | None:
    """The last test's reports, unless tools/train.py has replaced the model since."""
    if not (stage.folder / METRICS_FILE).exists():
        return None
    stored = read_json(stage.folder / METRICS_FILE)
    return stored["protocols"] if stored["model_sha256"] == _model_digest(stage) else None


def _finish(stage: Stage, reports: dict[str, dict]) -> None:
    for checkpoint in _checkpoints(stage)[:-1]:
        checkpoint.unlink()
    write_json(stage.folder / METRICS_FILE, {"model_sha256": _model_digest(stage), "protocols": reports})


@contextmanager
def _quiet_runner(stage: Stage, progress: RunProgress, **options: Any) -> Iterator[Runner]:
    """A runner whose log file gets everything, and the console only warnings and progress."""
    # Or else MMEngine formats the config, for half a second, five times and again at every checkpoint.
    config = Config(
        deepcopy(stage.config), config_to_python(stage.config), stage.config_file, format_python_code=False
    )
    config.update(options, launcher=launcher())
    if config.get("visualizer"):  # MMEngine reuses one of the same name, with the folder of its first run
        config.visualizer.name = uuid.uuid4().hex
    with redirect_stdout(io.StringIO()) as opening_lines:
        runner = Runner.from_cfg(config)
    for handler in runner.logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is opening_lines:
            handler.setLevel(logging.WARNING if is_main_process() and not progress.brief else logging.ERROR)
            handler.setStream(sys.stderr)
            handler.addFilter(lambda record: not _ROUTINE_WARNING.search(record.getMessage()))
    progress.stage = stage.name
    runner.register_hook(progress, priority="LOW")
    try:
        yield runner
    finally:  # MMEngine leaves its logs open, and then neither Windows nor NFS lets their folder be deleted
        runner.visualizer.close()
        for handler in [item for item in runner.logger.handlers if isinstance(item, logging.FileHandler)]:
            runner.logger.removeHandler(handler)
            handler.close()


def _by_protocol(metrics: dict[str, Any]) -> dict[str, dict]:
    """Undo the evaluator's joining of its metrics into ``prefix/key``."""
    by_prefix: dict[str, dict] = defaultdict(dict)
    for name, value in metrics.items():
        prefix, _, key = name.rpartition("/")
        by_prefix[prefix][key] = value
    return {
        prefix or report["protocol"]: report for prefix, report in by_prefix.items() if "protocol" in report
    }
