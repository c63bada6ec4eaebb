"""``prob eval``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from .options import Device, IdListFolder, Imports, id_lists_for, names_in
from .startup import import_mmdetection


def evaluate(
    data: Annotated[Path, typer.Option(help="A dataset's folder, or a COCO file.")],
    split: Annotated[str | None, typer.Option(help="By default the only one, or else test or val.")] = None,
    model: Annotated[str | None, typer.Option(help="A model's name, folder or checkpoint.")] = None,
    detections: Annotated[Path | None, typer.Option(help="A COCO file or results list to score.")] = None,
    known: Annotated[str | None, typer.Option(help="With --detections: the known classes, as a,b.")] = None,
    previous: Annotated[str | None, typer.Option(help="Those of --known that earlier tasks taught.")] = None,
    protocol: Annotated[
        str, typer.Option(help="clean, or paper to compare with published tables.")
    ] = "clean",
    ap: Annotated[str | None, typer.Option(help="all-point or 11-point; by default the protocol's.")] = None,
    coco: Annotated[
        bool, typer.Option("--coco", help="Add COCO's AP and AR at IoU 0.5 to 0.95, and by object size.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Save every metric to this file.")] = None,
    id_lists: IdListFolder = None,
    device: Device = None,
    imports: Imports = None,
) -> None:
    """Score a model, or any detector's output, with the open-world metrics."""
    from ..classes import TaskClasses
    from ..datasets.reading import read_annotations
    from ..evaluation import scoring
    from ..evaluation.detections import read_detections
    from ..evaluation.table import format_table
    from ..files import refuse_overwriting, write_json
    from ..zoo.index import model_path

    scoring.ap_rule(protocol, ap)
    if (detections or known or previous) if model else not (detections and names_in(known)):
        raise InputError("Give either --model alone, or --detections with --known.")
    if (device or imports) and not model:
        raise InputError(f"{'--device' if device else '--import'} has an effect only with --model.")
    annotations = read_annotations(data, split, id_lists_for(split, id_lists))
    refuse_overwriting(json, (annotations.source, detections, model_path(model) if model else None))

    if model:
        import_mmdetection(imports)
        from ..inference.datasets import predict_records
        from ..inference.detector import Detector

        detector = Detector(model, device)
        classes = TaskClasses.from_meta(detector.model.dataset_meta)
    else:
        classes = TaskClasses.from_known(names_in(known), names_in(previous))
    for note in annotations.check(classes.known):
        typer.echo(note, err=True)
    if any(image.is_partial for image in annotations.images):
        typer.echo(
            f"{annotations.source} labels only some objects, so these figures can be far off.", err=True
        )
    if detections:
        found = read_detections(detections, annotations, classes)
    else:
        found = predict_records(detector, annotations.images)
    report = scoring.evaluate(annotations.images, found, classes, protocol, ap, coco)
    typer.echo(format_table({"": report}))
    if json:
        write_json(json, report)
