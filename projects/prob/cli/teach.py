"""``prob teach``."""

from pathlib import Path
from typing import Annotated

import typer

from ..zoo.index import DEFAULT_MODEL
from .options import CfgOptions, Device, Imports, names_in, parse_cfg_options
from .startup import import_mmdetection


def teach(
    data: Annotated[Path, typer.Option(help="The review page's file, or any dataset that `train` takes.")],
    out: Annotated[Path, typer.Option(help="The new model's folder. Give it again to resume.")],
    model: Annotated[str, typer.Option(help="The model to teach. It is left as it is.")] = DEFAULT_MODEL,
    classes: Annotated[
        str | None, typer.Option(help="Those to learn, as a,b. By default all new ones.")
    ] = None,
    cfg_options: CfgOptions = None,
    device: Device = None,
    imports: Imports = None,
) -> None:
    """Add classes to a model, which keeps those that it knows."""
    import_mmdetection(imports)
    from ..workflows.finetune.report import format_report
    from ..workflows.finetune.teach import teach_model

    report = teach_model(model, data, out, names_in(classes), parse_cfg_options(cfg_options), device)
    typer.echo(format_report(report, out))
