"""``prob eval``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from ..zoo.shipped import model_path
from .startup import import_mmdetection


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def evaluate(
    data: Annotated[Path, typer.Option(help="A VOC or COCO folder, or a COCO file.")],
    split: Annotated[str | None, typer.Option(help="By default the only one, or else test or val.")] = None,
    model: Annotated[Path | None, typer.Option(help="A model's name, folder or checkpoint.")] = None,
    detections: Annotated[Path | None, typer.Option(help="A COCO file or results list to score.")] = None,
    known: Annotated[str | None, typer.Option(help="With --detections: the known classes, as a,b.")] = None,
    previous: Annotated[str | None, typer.Option(help="Those of --known that earlier tasks taught.")] = None,
    protocol: Annotated[
        str, typer.Option(help="clean, or paper to compare with published tables.")
    ] = "clean",
    ap: Annotated[str | None, typer.Option(help="all-point or 11-point; by default the protocol's.")] = None,
    json: Annotated[Path | None, typer.Option(help="Save every metric to this file.")] = None,
) -> None:
    """Score a model, or any detector's output, with the open-world metrics."""
    from ..classes import TaskClasses
    from ..datasets.reading import read_annotations
    from ..evaluation import scoring
    from ..evaluation.detections import read_detections
    from ..evaluation.table import format_table
    from ..files import refuse_overwriting, write_json

    scoring.ap_rule(protocol, ap)
    model = model and model_path(model)
    if (detections or known or previous) if model else not (detections and _names(known)):
        raise InputError("Give either --model alone, or --detections with --known.")
    annotations = read_annotations(data, split)
    refuse_overwriting(json, (annotations.source, detections, model))

    if model:
        import_mmdetection()
        from ..workflows.predict import predict_dataset

        dataset_meta, found = predict_dataset(model, data, split)
        classes = TaskClasses.from_meta(dataset_meta)
    elif detections:
        classes = TaskClasses.from_known(_names(known), _names(previous))
        for note in annotations.check(classes.known):
            typer.echo(note, err=True)
        found = read_detections(detections, annotations, classes)
    report = scoring.evaluate(annotations.images, found, classes, protocol, ap)
    typer.echo(format_table({"": report}))
    if json:
        write_json(json, report)
