"""``prob check``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError, counted
from .options import IdListFolder, id_lists_for


def check(
    data: Annotated[Path, typer.Argument(help="A dataset's folder, or a COCO file.")],
    split: Annotated[str | None, typer.Option(help="By default every split.")] = None,
    json: Annotated[Path | None, typer.Option(help="Save the counts and every problem to this file.")] = None,
    id_lists: IdListFolder = None,
) -> None:
    """Count what a dataset holds, and list what is wrong with it."""
    from ..datasets.reading import read_leniently, split_names
    from ..files import refuse_overwriting, write_json
    from ..workflows.check import count, find_problems, format_counts

    splits = {
        name: read_leniently(data, name, id_lists_for(split, id_lists))
        for name in ([split] if split else split_names(data))
    }
    refuse_overwriting(json, [annotations.source for annotations in splits.values()])
    counts = count(splits)
    typer.echo(format_counts(counts))
    problems = []
    for problem in find_problems(splits, None if split else data):
        typer.echo(f"{'fault' if problem.fatal else 'note'}: {problem.message}")
        problems.append({**problem._asdict(), "file": str(problem.file)})
    if json:
        write_json(json, {**counts, "problems": problems})
    if faults := sum(bool(problem["fatal"]) for problem in problems):
        raise InputError(f"{data} has {counted(faults, 'fault')} to mend before training.")
    typer.echo("Nothing stands in the way of training.")
