"""``prob pseudo-label``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .options import Device, names_in
from .startup import import_mmdetection


def pseudo_label(
    data: Annotated[Path, typer.Option(help="A dataset's folder, or a COCO file.")],
    split: Annotated[str, typer.Option(help="The split that will be trained on.")],
    out: Annotated[Path, typer.Option(help="The new .npz file. The same command resumes.")],
    classes: Annotated[str | None, typer.Option(help="The known ones, as a,b. By default all.")] = None,
    points: Annotated[int, typer.Option(min=1, max=32, help="Along each side of SAM's grid.")] = 24,
    device: Device = None,
) -> None:
    """Label a dataset's other objects with SAM, to train on as unknown."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns that we leave out the video parts
    import_mmdetection()
    from ..datasets.reading import read_annotations
    from ..devices import choose_device
    from ..workflows import pseudo_label as workflow

    annotations = read_annotations(data, split)
    count = workflow.pseudo_label(annotations, out, names_in(classes), points, choose_device(device))
    typer.echo(f"{out} holds {count} model-labelled objects of {len(annotations.images)} images.")
