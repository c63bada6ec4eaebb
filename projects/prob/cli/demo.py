"""``prob demo``."""

from pathlib import Path
from typing import Annotated

import typer

from .options import CfgOptions, Device, Imports, parse_cfg_options
from .startup import import_mmdetection


def demo(
    out: Annotated[Path, typer.Option(help="The folder for scenes, models and pictures.")] = Path(
        "prob-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For the scenes and the training.")] = 0,
    cfg_options: CfgOptions = None,
    device: Device = None,
    imports: Imports = None,
) -> None:
    """Run the whole open-world loop on generated scenes, with no download."""
    import_mmdetection(imports)
    from ..workflows.demo import run_demo

    typer.echo(run_demo(out, seed, parse_cfg_options(cfg_options), device))
