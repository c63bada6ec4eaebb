"""``prob run``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from .options import CfgOptions, Device, IdListFolder, Imports, parse_cfg_options
from .startup import import_mmdetection


def run(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or the name of a shipped recipe.")],
    work_dir: Annotated[Path, typer.Option(help="The run's folder. Give it again to resume.")],
    data_root: Annotated[Path | None, typer.Option(help="The dataset, in place of the recipe's.")] = None,
    id_lists: IdListFolder = None,
    last_task: Annotated[
        int | None, typer.Option(help="Stop after this task. A later run can go on.")
    ] = None,
    from_run: Annotated[
        Path | None,
        typer.Option(help="Another run's folder, whose finished first task is not trained again."),
    ] = None,
    from_task: Annotated[
        int | None, typer.Option(help="With --from-run: its last task to take over.")
    ] = None,
    cfg_options: CfgOptions = None,
    configs_only: Annotated[
        bool, typer.Option("--configs-only", help="Write each stage's config, and train nothing.")
    ] = False,
    device: Device = None,
    imports: Imports = None,
) -> None:
    """Take a recipe through all its stages, and print the results."""
    if from_task is not None and not from_run:
        raise InputError("--from-task has an effect only with --from-run.")
    import_mmdetection(imports)
    from mmengine.dist import is_main_process

    from ..workflows.run.idle_options import refuse_idle_options
    from ..workflows.run.recipe import load_recipe
    from ..workflows.run.reuse import FinishedTask
    from ..workflows.run.stages import format_results, run_recipe

    options = parse_cfg_options(cfg_options)
    if data_root:
        options["data_root"] = str(data_root)
    if id_lists:
        options["id_lists.folder"] = str(id_lists)
    loaded = load_recipe(recipe, options)
    refuse_idle_options(loaded, options)
    start = FinishedTask(from_run, 1 if from_task is None else from_task) if from_run else None
    results = run_recipe(loaded, work_dir, configs_only, last_task, device=device, start=start)
    if is_main_process():
        typer.echo("\n".join(results["configs"]) if configs_only else format_results(results))
