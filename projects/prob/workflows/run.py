"""Take a recipe through all its stages."""

import hashlib
import io
import logging
import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from ..datasets.images import image_problems
from ..datasets.memory import MEMORY_FILE
from ..datasets.reading import read_annotations, reading_once
from ..datasets.records import Annotations
from ..datasets.views import learn_view
from ..engine.checkpoints import MODEL_FILE
from ..engine.plain_config import config_to_python
from ..errors import InputError
from ..evaluation.table import format_table
from ..files import read_json, write_atomically, write_json
from . import run_folder
from .progress import RunProgress
from .recipe import Stage, plan_stages

RESULTS_FILE = "results.json"
METRICS_FILE = "metrics.json"
# MMEngine warns of its own deprecated code, each frozen parameter, a backbone's unused classifier, a
# constant rate, and batch norms under accumulation even when they are frozen.
_ROUTINE_WARNING = re.compile(
    r"deprecated in future|requires_grad=False|state_dict: fc\.bias, fc\.weight\n$"
    r"|skip saving parameter schedulers|Gradient accumulative"
)


@reading_once()
def run_recipe(
    recipe: dict,
    work_dir: Path,
    configs_only: bool = False,
    extra_outputs: Sequence[Path] = (),
    brief: bool = False,
) -> dict[str, Any]:
    """Train and test every stage that ``work_dir`` does not have yet. Returns what ``results.json`` holds.

    ``brief`` is for a recipe that the user did not write: it names no stage, and leaves warnings to the log.
    """
    stages = plan_stages(recipe, work_dir)
    datasets = (stages[0].dataset(key) for key in ("train_dataloader", "test_dataloader"))
    train, test = (read_annotations(dataset["data_root"], dataset.get("split")) for dataset in datasets)
    planned = _check_data(stages, train, test)
    outputs = [work_dir / RESULTS_FILE, work_dir / MODEL_FILE, *extra_outputs]
    outputs += [path for stage in stages for path in (stage.folder, stage.config_file)]

    with run_folder.claim(work_dir, run_folder.describe_run(recipe, (train, test)), outputs):
        for stage in stages:
            write_atomically(stage.config_file, config_to_python(stage.config).encode())
        if configs_only:
            return {"configs": [str(stage.config_file) for stage in stages]}
        progress = RunProgress(
            {stage.name: planned[stage.name] for stage in stages if not _trained(stage)}, brief
        )
        with progress.bar:
            reports = {stage.name: _run_stage(stage, progress) for stage in stages}
        write_atomically(work_dir / MODEL_FILE, (stages[-1].folder / MODEL_FILE).read_bytes())
        results = {"format_version": run_folder.FORMAT_VERSION, "stages": reports}
        write_json(work_dir / RESULTS_FILE, results)
    return results


def format_results(results: dict[str, Any]) -> str:
    """A table for each protocol, with a row for each stage."""
    tables: dict[str, dict] = defaultdict(dict)
    for stage, reports in results["stages"].items():
        for protocol, report in reports.items():
            tables[protocol][stage] = report
    return "\n\n".join(map(format_table, tables.values()))


def _check_data(stages: list[Stage], train: Annotations, test: Annotations) -> dict[str, int]:
    """Refuse now what would stop a later stage. Returns about how many images each stage will train on."""
    used = {image.path: image for image in test.images}
    planned, remembered = {}, 0
    for stage in stages:
        view = stage.dataset("train_dataloader")["view"]
        test.check(stage.classes.known)
        if view == "replay":
            count = remembered
        else:
            train.check(stage.classes.current)
            images = train.images if view == "whole" else learn_view(train, stage.classes)
            used.update({image.path: image for image in images})
            count = len(images)
        if policy := stage.memory_policy:
            added = min(count, policy.per_class * len(stage.classes.current))
            remembered = min(remembered + added, policy.budget, len(train.images))
        planned[stage.name] = count * stage.config["train_cfg"]["max_epochs"]
    if problem := next(image_problems(used.values()), None):
        raise InputError(problem.message)
    return planned


def _trained(stage: Stage) -> bool:
    has_memory = not stage.memory_policy or (stage.folder / MEMORY_FILE).exists()
    return has_memory and (stage.folder / MODEL_FILE).exists()


def _checkpoints(stage: Stage) -> list[Path]:
    """Oldest first. MMEngine's own note of the last one is not written atomically."""
    return sorted(stage.folder.glob("epoch_*.pth"), key=lambda path: int(path.stem.removeprefix("epoch_")))


def _model_digest(stage: Stage) -> str:
    return hashlib.sha256((stage.folder / MODEL_FILE).read_bytes()).hexdigest()


def _stored_reports(stage: Stage) -> dict[str, dict] | None:
    """The last test's reports, unless tools/train.py has replaced the model since."""
    if not (stage.folder / METRICS_FILE).exists():
        return None
    stored = read_json(stage.folder / METRICS_FILE)
    return stored["protocols"] if stored["model_sha256"] == _model_digest(stage) else None


def _run_stage(stage: Stage, progress: RunProgress) -> dict[str, dict]:
    """Do what is still missing, and return the stage's report under each protocol."""
    if not _trained(stage):
        checkpoints = _checkpoints(stage)
        resuming = {"resume": True, "load_from": str(checkpoints[-1])} if checkpoints else {}
        runner = _quiet_runner(stage, progress, **resuming)
        with redirect_stdout(io.StringIO()) if progress.brief else nullcontext():
            runner.train()
    elif (stored := _stored_reports(stage)) is not None:
        progress.say(f"{stage.name}: already done")
        return stored
    else:
        runner = _quiet_runner(stage, progress, load_from=str(stage.folder / MODEL_FILE))
    for checkpoint in _checkpoints(stage)[:-1]:
        checkpoint.unlink()
    reports = _by_protocol(runner.test())
    write_json(stage.folder / METRICS_FILE, {"model_sha256": _model_digest(stage), "protocols": reports})
    return reports


def _quiet_runner(stage: Stage, progress: RunProgress, **options: Any) -> Runner:
    """A runner whose log file gets everything, and the console only warnings and progress."""
    config = Config.fromfile(stage.config_file)
    config.update(options)
    if config.get("visualizer"):  # MMEngine reuses one of the same name, with the folder of its first run
        config.visualizer.name = uuid.uuid4().hex
    try:
        with redirect_stdout(io.StringIO()) as opening_lines:
            runner = Runner.from_cfg(config)
    except (TypeError, KeyError) as error:  # a misspelt setting or class
        raise InputError(
            f"{stage.config_file} cannot be built: {error}. Check the recipe and options."
        ) from error
    for handler in runner.logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is opening_lines:
            handler.setLevel(logging.ERROR if progress.brief else logging.WARNING)
            handler.setStream(sys.stderr)
            handler.addFilter(lambda record: not _ROUTINE_WARNING.search(record.getMessage()))
    progress.stage = stage.name
    runner.register_hook(progress, priority="LOW")
    return runner


def _by_protocol(metrics: dict[str, Any]) -> dict[str, dict]:
    """Undo the evaluator's joining of its metrics into ``prefix/key``."""
    by_prefix: dict[str, dict] = defaultdict(dict)
    for name, value in metrics.items():
        prefix, _, key = name.rpartition("/")
        by_prefix[prefix][key] = value
    return {
        prefix or report["protocol"]: report for prefix, report in by_prefix.items() if "protocol" in report
    }
