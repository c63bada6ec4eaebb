"""``prob detect``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError, counted
from ..files import lock_folder
from ..zoo.index import DEFAULT_MODEL
from .options import Device, Imports
from .startup import import_mmdetection


def detect(
    images: Annotated[list[Path], typer.Argument(help="Photos, folders to search for them, or videos.")],
    out: Annotated[Path, typer.Option(help="The folder for detections.json, the review page and pictures.")],
    model: Annotated[str, typer.Option(help="A model's name, folder or checkpoint.")] = DEFAULT_MODEL,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write the benchmark's top 100, not only the confident boxes.")
    ] = False,
    fps: Annotated[float, typer.Option(min=0, help="Frames to take from a second of video; 0 for all.")] = 2,
    label_studio: Annotated[
        bool, typer.Option("--label-studio", help="Also write tasks and a labelling config for Label Studio.")
    ] = False,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="By default 8 on a GPU, and 1 on a CPU.")
    ] = None,
    device: Device = None,
    imports: Imports = None,
) -> None:
    """Find known and unknown objects in photos or a video."""
    from ..outputs import DETECTIONS_FILE, PAGE_FILE
    from ..workflows.detect.sources import check_out, find_sources

    sources = find_sources(images)
    check_out(out, sources, label_studio)

    import_mmdetection(imports)
    from ..inference.detector import Detector
    from ..workflows.detect.label_studio import document_root
    from ..workflows.detect.writing import detect_files

    detector = Detector(model, device, batch_size)
    with lock_folder(out):
        counts = detect_files(detector, sources, out, raw, fps, label_studio)
    for problem in sources.problems:
        if not problem.fatal:
            typer.echo(f"note: {problem.message}")
    found = ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "nothing"
    typer.echo(f"Found {found}.\nWrote {out / DETECTIONS_FILE}. Open {out / PAGE_FILE} to review it.")
    if label_studio:
        typer.echo(f"Label Studio needs LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={document_root(sources, out)}")
    if failures := [problem for problem in sources.problems if problem.fatal]:
        tried = len({*sources.files.values(), *(problem.file for problem in failures)})
        heading = f"{len(failures)} of {counted(tried, 'input')} could not be read:"
        raise InputError("\n".join([heading, *(problem.message for problem in failures)]))
