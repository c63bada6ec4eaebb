"""``prob zoo``."""

from pathlib import Path
from typing import Annotated

import typer

from .startup import import_mmdetection

app = typer.Typer(help="Stored models.", no_args_is_help=True, rich_markup_mode=None)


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
