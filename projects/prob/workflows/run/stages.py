"""Take a recipe through all its stages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ...compat.devices import training_on
from ...datasets.reading import reading_once
from ...devices import choose_device
from ...engine.checkpoints import MODEL_FILE, weights_file
from ...engine.plain_config import config_to_python
from ...engine.ranks import by_first_rank, join_ranks, launcher
from ...errors import InputError
from ...evaluation.published import format_beside, published_row
from ...evaluation.table import format_table
from ...files import file_digest, write_atomically, write_json
from ...outputs import Outputs
from .changes import adopt_changes
from .data import Workload, check_data
from .folder import FORMAT_VERSION, claim, data_digests, flat_settings
from .planning import Stage, plan_stages
from .progress import RunProgress
from .reuse import FinishedTask, describe_origin, origin_of, reuse_stages
from .stage import is_trained, run_stage

RESULTS_FILE = "results.json"


@reading_once()
def run_recipe(
    recipe: dict,
    work_dir: Path,
    configs_only: bool = False,
    last_task: int | None = None,
    extra_outputs: Mapping[str, Sequence[str]] | None = None,
    brief: bool = False,
    device: str | None = None,
    start: FinishedTask | None = None,
) -> dict[str, Any]:
    """Train and test every stage that ``work_dir`` does not have yet. Returns what ``results.json`` holds.

    Under torchrun or Slurm, every rank calls it. ``brief`` is for a recipe that the user did not write: it
    names no stage, and leaves warnings to the log. The caller is going to write the groups ``extra_outputs``.
    The stages up to ``start`` are taken from that run, and only tested.
    """
    stages, device = plan_stages(recipe, work_dir), choose_device(device)
    if last_task is not None and not 1 <= last_task <= stages[-1].task:
        raise InputError(f"There is no task {last_task}: the tasks are 1 to {stages[-1].task}.")
    wanted = [stage for stage in stages if stage.task <= (last_task or stage.task)]
    published = published_row(
        recipe["tasks"], stages[0].dataset("test_dataloader").get("split"), recipe.get("compare_with")
    )
    join_ranks(launcher(), device, **recipe.get("env_cfg", {}).get("dist_cfg", {}))
    with ExitStack() as held:
        workload = by_first_rank(lambda: _prepare(recipe, stages, work_dir, extra_outputs or {}, start, held))
        if configs_only:
            return {"configs": [str(stage.config_file) for stage in wanted]}
        progress = RunProgress(workload, [stage.name for stage in wanted if not is_trained(stage)], brief)
        reused = by_first_rank(
            lambda: {stage.name: origin for stage in wanted if (origin := origin_of(stage))}
        )
        for name, origin in reused.items():
            progress.say(describe_origin(name, origin))
        with progress.bar, training_on(device):
            reports = {stage.name: run_stage(stage, progress) for stage in wanted}
        notes = {key: value for key, value in (("published", published), ("reused", reused)) if value}
        results = {"format_version": FORMAT_VERSION, "stages": reports, **notes}
        by_first_rank(lambda: _save(work_dir, wanted[-1], results))
    return results


def _prepare(
    recipe: dict,
    stages: list[Stage],
    work_dir: Path,
    extra_outputs: Mapping[str, Sequence[str]],
    start: FinishedTask | None,
    held: ExitStack,
) -> Workload:
    """Check the data, take the folder and write the configs."""
    data = check_data(stages)
    settings = flat_settings(recipe) | data_digests(data.splits, data.images)
    if recipe.get("load_from") and (weights := weights_file(recipe["load_from"])).is_file():
        settings["initial weights"] = file_digest(weights).hex()
    configs = {stage.config_file.relative_to(work_dir.absolute()).as_posix(): stage for stage in stages}
    outputs = {"configs": configs, "results": (MODEL_FILE, RESULTS_FILE), **extra_outputs}
    adopts = partial(adopt_changes, settings=settings, recipe=recipe, work_dir=work_dir)
    held.enter_context(claim(work_dir, recipe, settings, outputs, [stage.folder for stage in stages], adopts))
    if start:
        reuse_stages(start, stages, settings)
    with Outputs(work_dir, "configs").replacing() as staging:
        for name, stage in configs.items():
            write_atomically(staging / name, config_to_python(stage.config).encode())
    return data.workload


def _save(work_dir: Path, last: Stage, results: dict[str, Any]) -> None:
    with Outputs(work_dir, "results").replacing(last=RESULTS_FILE) as staging:
        write_atomically(staging / MODEL_FILE, (last.folder / MODEL_FILE).read_bytes())
        write_json(staging / RESULTS_FILE, results)


def format_results(results: dict[str, Any]) -> str:
    """A table for each protocol, with a row for each stage. For a benchmark, the paper's table follows."""
    by_protocol: dict[str, dict] = defaultdict(dict)
    for stage, reports in results["stages"].items():
        for protocol, report in reports.items():
            by_protocol[protocol][stage] = report
    tables = list(map(format_table, by_protocol.values()))
    if published := results.get("published"):
        by_task = {
            protocol: list({stage.partition("-")[0]: report for stage, report in reports.items()}.values())
            for protocol, reports in by_protocol.items()
        }
        tables.append(format_beside(by_task, published))
    return "\n\n".join(tables)
