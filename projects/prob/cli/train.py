"""``prob train``."""

from pathlib import Path
from typing import Annotated

import typer

from .options import CfgOptions, Device, names_in, parse_cfg_options
from .startup import import_mmdetection


def train(
    data: Annotated[Path, typer.Option(help="A COCO, VOC, YOLO or LabelMe folder, or a COCO file.")],
    out: Annotated[Path, typer.Option(help="The new model's folder. Give it again to resume.")],
    classes: Annotated[str | None, typer.Option(help="Those to learn, as a,b. By default all.")] = None,
    cfg_options: CfgOptions = None,
    device: Device = None,
) -> None:
    """Train a model on your own labelled images."""
    import_mmdetection()
    from ..workflows.finetune.report import format_report
    from ..workflows.finetune.train import train_model

    report = train_model(data, out, names_in(classes), parse_cfg_options(cfg_options), device)
    typer.echo(format_report(report, out))
