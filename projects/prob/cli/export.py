"""``prob export``."""

import logging
import warnings
from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from ..zoo.index import DEFAULT_MODEL
from .options import Imports
from .startup import import_mmdetection


def export(
    out: Annotated[Path, typer.Option(help="A new .onnx file.")],
    model: Annotated[str, typer.Option(help="A model's name, folder or checkpoint.")] = DEFAULT_MODEL,
    imports: Imports = None,
) -> None:
    """Write a model as ONNX, with its scoring, class names and preprocessing."""
    if out.exists():
        raise InputError(f"{out} already exists and is left as it is. Choose another --out.")
    import_mmdetection(imports)
    logging.disable(logging.WARNING)  # the exporter's notes on its own passes
    warnings.simplefilter("ignore", FutureWarning)
    from ..zoo.export import export_onnx
    from ..zoo.loading import load_model

    detector = load_model(model)
    export_onnx(detector, out)
    typer.echo(f"Wrote {out}: {len(detector.classes.known)} known classes, and unknown.")
