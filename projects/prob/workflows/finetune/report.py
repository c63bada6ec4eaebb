"""How well a newly trained model does: a table, curves, and its worst mistakes as pictures."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...classes import TaskClasses
from ...datasets.formats.records import ImageRecord
from ...datasets.images.pixels import read_pixels
from ...engine.checkpoints import MODEL_FILE
from ...errors import some_of
from ...evaluation.curves import Curve
from ...evaluation.matching import Detections, Objects
from ...evaluation.table import aligned, figure
from ...evaluation.validation import ValidationResult
from ...files import write_json
from ..page import write_page
from ..pictures import thumbnail
from .job import REPORT_FILE, REPORT_PAGE, FineTuning, input_side

FORMAT_VERSION = 1
_MISTAKES = 12  # of each kind
_COLUMNS = {
    "objects": ("labelled", 0),
    "found_before": ("found before", 0),
    "found": ("found", 0),
    "AP_before": ("AP50 before", 1),
    "AP": ("AP50", 1),
    "threshold": ("threshold", 2),
    "precision": ("precision", 1),
    "recall": ("recall", 1),
    "boxes_before": ("boxes before", 0),
    "boxes": ("boxes", 0),
}


def class_rows(
    validation: ValidationResult,
    names: Sequence[str],
    thresholds: Sequence[float],
    partly_labelled: Collection[str],
) -> list[dict[str, Any]]:
    """``boxes`` reach the class's threshold, and ``found`` counts the labelled objects that they hit.

    Where a class is partly labelled, an unlabelled hit would count as a mistake and an unlabelled miss not at
    all, so it has only those counts. Nor is there an AP for a class of which the model would show no box.
    """
    rows, detections = [], validation.detections
    for label, (name, threshold) in enumerate(zip(names, thresholds, strict=True)):
        curve = validation.curve(label)
        point = curve.at(threshold)
        is_measured = bool(curve.objects) and name not in partly_labelled
        rows.append(
            {
                "name": name,
                "objects": curve.objects,
                "found": point.hits if curve.objects else None,
                "partly_labelled": name in partly_labelled,
                "AP": curve.average_precision() if is_measured and point.judged else None,
                "threshold": threshold,
                "precision": 100 * point.precision if is_measured and point.judged else None,
                "recall": 100 * point.recall if is_measured else None,
                "boxes": int(
                    np.count_nonzero((detections.labels == label) & (detections.scores >= threshold))
                ),
            }
        )
    return rows


def _table(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    columns = {
        key: column for key, column in _COLUMNS.items() if any(row.get(key) is not None for row in rows)
    }
    table = [["", *(heading for heading, _ in columns.values())]]
    for row in rows:
        cells = (figure(row[key], decimals) for key, (_, decimals) in columns.items())
        table.append([row["name"] + " (new)" * row.get("new", False), *cells])
    return table


def _cautions(rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    if partly := [row["name"] for row in rows if row.get("partly_labelled")]:
        yield (
            f"Only some objects of {some_of(partly)} are labelled, which gives no precision, recall or AP. "
            "For those, label some other photos completely, and score the model on them with `prob eval`."
        )
    if silent := [row["name"] for row in rows if row["objects"] and not row["boxes"]]:
        yield f"`prob detect` would show no box of {some_of(silent)} in these images. Label more examples."


def _in_these_images(rows: Sequence[dict[str, Any]]) -> tuple[list[list[str]], list[str]]:
    """The table of the classes that were labelled or found, and a line that names any others."""
    seen = [row for row in rows if row["objects"] or row["boxes"] or row.get("boxes_before")]
    unseen = ", ".join(row["name"] for row in rows if row not in seen)
    return _table(seen), [f"Not in these images: {unseen}"] * bool(unseen)


def format_report(report: dict[str, Any], out: Path) -> str:
    """What the command prints at its end."""
    table, others = _in_these_images(report["classes"])
    lines = [
        "",
        report["summary"],
        *aligned(table),
        *others,
        *_cautions(report["classes"]),
        f"The model is {out}. Open {out / REPORT_PAGE} for its curves and worst mistakes.",
        f"That folder holds some of your photos. To hand the model on, send only {out / MODEL_FILE}, "
        "which holds no photo and no path.",
    ]
    return "\n".join(lines)


def write_report(
    folder: Path,
    job: FineTuning,
    work: Path,
    validation: ValidationResult,
    rows: list[dict[str, Any]],
    is_held_out: bool,
) -> None:
    """Write ``report.json`` and ``report.html``. ``rows`` are from ``class_rows``."""
    trained = {image.path for image in job.train}
    seen = sum(image.path in trained for image in job.held_out)
    scored = {"held-out images": len(job.held_out) - seen, "images that training saw": seen}
    sentences = [
        f"Trained on {len(job.train)} images at {input_side(job.recipe)} pixels.",
        f"Scored on {' and '.join(f'{count} {kind}' for kind, count in scored.items() if count)}.",
        *["Too few could be held out, so the figures are too high."] * (not is_held_out),
    ]
    summary = " ".join(sentences)
    report = {"format_version": FORMAT_VERSION, "summary": summary, "held_out": is_held_out, "classes": rows}
    write_json(folder / REPORT_FILE, report)

    curves = [
        (row, _points(validation.curve(label))) for label, row in enumerate(rows) if row["AP"] is not None
    ]
    table, others = _in_these_images(rows)
    steps, losses = np.array(job.losses(work)).reshape(-1, 2).T
    write_page(
        folder / REPORT_PAGE,
        "report.html",
        summary=summary,
        table=table,
        remarks=[*others, *_cautions(rows)],
        curves=curves,
        loss={
            "points": _polyline(steps / steps.max(initial=1), losses / losses.max(initial=1e-9)),
            "steps": int(steps.max(initial=0)),
            "highest": losses.max(initial=0),
        },
        mistakes=dict(_mistakes(job.held_out, validation, rows, TaskClasses.at_task(job.recipe["tasks"]))),
    )


def _polyline(xs: np.ndarray, ys: np.ndarray) -> str:
    """From fractions to SVG's points in a square of 100."""
    return " ".join(dict.fromkeys(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in zip(xs, ys, strict=True)))


def _points(curve: Curve) -> str:
    return _polyline(curve.recall, curve.precision)


def _mistakes(
    images: Sequence[ImageRecord],
    validation: ValidationResult,
    rows: Sequence[dict[str, Any]],
    classes: TaskClasses,
) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Of the known classes: the surest wrong boxes, and the objects that scored lowest."""
    known = [row["threshold"] for row in rows[classes.known_labels]]
    thresholds = np.array(classes.by_label(known, np.nan))  # unknown passes neither test
    found, objects, scores = validation.detections, validation.objects, validation.object_scores()
    wrong = np.flatnonzero(validation.false & (found.scores >= thresholds[found.labels]))
    missed = np.flatnonzero(scores < thresholds[objects.labels])
    kinds: dict[str, tuple[Detections | Objects, np.ndarray, np.ndarray]] = {
        "Found, but not labelled so": (found, found.scores, wrong),
        "Labelled, but not found": (objects, scores, missed[np.argsort(scores[missed], kind="stable")]),
    }
    for heading, (boxes, box_scores, worst) in kinds.items():
        tiles = []
        for row in worst[:_MISTAKES]:
            path = images[boxes.images[row]].path
            caption = f"{rows[boxes.labels[row]]['name']}, score {box_scores[row]:.2f}, in {path.name}"
            tiles.append(
                {"picture": thumbnail(read_pixels(path), boxes.boxes[row], 220, 0.6), "caption": caption}
            )
        yield heading, tiles
