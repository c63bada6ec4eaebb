"""Results as the paper's table."""

from collections.abc import Mapping
from typing import Any

_COLUMNS = {  # heading: key and decimals
    "U-Recall": ("unknown_recall", 1),
    "mAP prev": ("previous_mAP", 1),
    "mAP curr": ("current_mAP", 1),
    "mAP both": ("known_mAP", 1),
    "A-OSE": ("A_OSE", 0),
    "WI": ("WI", 4),
    "U-Rec@10": ("unknown_recall_at_10", 1),
    "U-AP": ("unknown_AP", 1),
    "U/image": ("unknown_boxes_per_image", 1),
}
COCO_MEASURES = ("AP50_95", "AR50_95", "AR50")
COCO_SIZES = ("", "_small", "_medium", "_large")  # the keys' endings, in the order of COCOeval's area ranges


def figure(value: float | None, decimals: int = 1) -> str:
    """A dash for ``None``."""
    return "-" if value is None else f"{value:.{decimals}f}"


def aligned(rows: list[list[str]], names: int = 1) -> list[str]:
    """The first columns, which hold ``names``, to the left, and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([*map(str.ljust, row[:names], widths), *map(str.rjust, row[names:], widths[names:])])
        for row in rows
    ]


def _coco_rows(reports: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    headings = [
        ending.removeprefix("_") or measure.replace("_", ":")
        for measure in COCO_MEASURES
        for ending in COCO_SIZES
    ]
    rows = [["COCO", *headings]]
    for name, report in reports.items():
        for group in ("known", "unknown"):
            cells = (
                figure(report[f"{group}_{measure}{ending}"])
                for measure in COCO_MEASURES
                for ending in COCO_SIZES
            )
            rows.append([f"{name} {group}".strip(), *cells])
    return rows


def format_table(reports: Mapping[str, Mapping[str, Any]]) -> str:
    """One row for each named report of ``evaluate``. All must be of one protocol."""
    rows = [["", *_COLUMNS]]
    for name, report in reports.items():
        rows.append([name, *(figure(report[key], decimals) for key, decimals in _COLUMNS.values())])
    first = next(iter(reports.values()))
    lines = [f"Protocol {first['protocol']}, {first['AP_rule']} AP50, {first['images']} images"]
    lines += aligned(rows)
    if "known_AP50_95" in first:
        lines += aligned(_coco_rows(reports))
    left_out = dict.fromkeys(
        name for report in reports.values() for name in report["classes_without_ground_truth"]
    )
    if left_out:
        lines.append(f"Left out of the means, having no ground truth: {', '.join(left_out)}")
    return "\n".join(lines)
