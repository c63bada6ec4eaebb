"""``prob zoo``."""

from pathlib import Path
from typing import Annotated

import typer

from .startup import import_mmdetection

app = typer.Typer(help="Stored models.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_models() -> None:
    """Show the models that have a name, and their results."""
    from ..evaluation.table import aligned
    from ..zoo.index import result_tables, zoo_models

    for source, rows in result_tables().items():
        typer.echo("\n".join([source, *aligned(rows, names=3), ""]))
    here = [model.name for model in zoo_models().values() if model.path.exists()]
    typer.echo(f"On this machine: {', '.join(here)}. The others are downloaded when they are first used.")


@app.command()
def get(
    name: Annotated[str, typer.Argument(help="One of `prob zoo list`.")],
    source: Annotated[
        Path | None,
        typer.Option("--from", help="The authors' archive or this model's .pth, in place of the download."),
    ] = None,
) -> None:
    """Download, check and convert a model, and print where it is."""
    from ..zoo.index import named_model

    model = named_model(name)
    import_mmdetection()
    from ..zoo.fetching import fetch_model

    typer.echo(fetch_model(model, source))


@app.command()
def convert(
    file: Annotated[Path, typer.Argument(help="A checkpoint of the authors' release, such as t1.pth.")],
    out: Annotated[Path, typer.Option(help="A new model folder, or a .safetensors file.")],
    benchmark: Annotated[
        str | None, typer.Option(help="M-OWODB or S-OWODB, if the file does not say.")
    ] = None,
    task: Annotated[int | None, typer.Option(help="1 to 4, if the file does not say.")] = None,
) -> None:
    """Convert one of the authors' checkpoints, without running any code in it."""
    import_mmdetection()
    from ..zoo.convert import convert_checkpoint

    classes = convert_checkpoint(file, out, benchmark, task)
    typer.echo(
        f"Wrote {out}: {len(classes.known)} known classes, {len(classes.previous)} from earlier tasks."
    )
