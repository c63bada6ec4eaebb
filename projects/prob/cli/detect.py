"""``prob detect``."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError
from ..zoo.shipped import DEFAULT_MODEL
from .startup import import_mmdetection


def detect(
    images: Annotated[list[Path], typer.Argument(help="Photos, or folders to search for them.")],
    out: Annotated[Path, typer.Option(help="The folder for detections.json and the pictures.")],
    model: Annotated[str, typer.Option(help="A model's name, folder or checkpoint.")] = DEFAULT_MODEL,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write the benchmark's top 100, not only the confident boxes.")
    ] = False,
) -> None:
    """Find known and unknown objects in photos."""
    from ..workflows.detect_folder import DETECTIONS_FILE, PICTURES, check_out, find_photos

    photos = find_photos(images, out)
    check_out(out, list(photos))

    import_mmdetection()
    from ..workflows.detect import detect_photos

    counts, failures = detect_photos(model, photos, out, raw)
    found = ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "nothing"
    typer.echo(f"Found {found}.\nWrote {out / DETECTIONS_FILE} and {out / PICTURES}.")
    if failures:
        raise InputError("\n".join([f"{len(failures)} of {len(photos)} photos were left out:", *failures]))
