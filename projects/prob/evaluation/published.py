"""The figures that Zohar et al. (2023) report, and results laid out as in their tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..datasets.protocol.benchmarks import BENCHMARKS
from ..errors import InputError
from .table import aligned

_HEADINGS = {"unknown_recall": "U-Rec", "previous_mAP": "prev", "current_mAP": "curr", "known_mAP": "both"}
_MAPS = ("previous_mAP", "current_mAP", "known_mAP")
_OWOD_COLUMNS = [
    ("unknown_recall", "current_mAP"),
    ("unknown_recall", *_MAPS),
    ("unknown_recall", *_MAPS),
    _MAPS,
]
_VOC_COLUMNS = [(), _MAPS]
_ROWS: dict[str, dict[str, str]] = {
    "M-OWODB": {
        "PROB":        "19.4 59.5 | 17.4 55.7 32.2 44.0 | 19.6 43.0 22.2 36.0 | 35.7 18.9 31.5",
        "PROB-Obj":    "21.1 39.3 | 18.9 41.0 23.5 32.3 | 22.2 34.7 16.3 28.6 | 29.2 13.4 25.2",
        "PROB-L2":     "22.9 53.4 | 19.8 49.4 28.5 39.4 | 21.9 37.4 15.7 30.2 | 30.7 14.8 26.7",
        "PROB-IL":     "19.4 59.5 | 15.9 54.7 32.2 43.5 | 18.4 42.6 20.7 35.3 | 34.7 17.4 30.4",
        "D-DETR":      "   - 60.3 |    - 54.5 34.4 44.7 |    - 40.0 17.7 33.3 | 32.5 20.0 29.4",
        "Upper bound": "31.6 62.5 | 40.5 55.8 38.1 46.9 | 42.6 42.4 29.3 33.9 | 35.6 23.1 32.5",
    },
    "S-OWODB": {"PROB": "17.6 73.4 | 22.3 66.3 36.0 50.4 | 24.8 47.8 30.4 42.0 | 42.6 31.7 39.9"},
    "VOC 10+10": {"PROB": "| 66.0 67.2 66.5"},
    "VOC 15+5": {"PROB": "| 73.2 60.8 70.1"},
    "VOC 19+1": {"PROB": "| 73.9 48.5 72.6"},
}  # fmt: skip


def published_row(tasks: Sequence[Sequence[str]], test_split: Any, method: str | None = None) -> dict | None:
    """The paper's figures for each task, if these classes and this split are a benchmark's."""
    name = next((name for name in _ROWS if BENCHMARKS[name] == list(map(list, tasks))), "")
    is_voc, method = name.startswith("VOC"), method or "PROB"
    if not name or test_split != ("test" if is_voc else f"{name}/test"):
        return None
    if method not in _ROWS[name]:
        raise InputError(f"`compare_with` is {method!r}; on {name} the paper has {list(_ROWS[name])}.")
    by_task = zip(_VOC_COLUMNS if is_voc else _OWOD_COLUMNS, _ROWS[name][method].split("|"), strict=True)
    figures = [
        {key: None if cell == "-" else float(cell) for key, cell in zip(keys, cells.split(), strict=True)}
        for keys, cells in by_task
    ]
    return {"benchmark": name, "method": method, "tasks": figures}


def format_beside(measured: Mapping[str, Sequence[Mapping[str, Any]]], published: Mapping[str, Any]) -> str:
    """``measured`` has a report for each task so far, by protocol. ``published`` is a ``published_row``."""
    columns = [(task, key) for task, figures in enumerate(published["tasks"]) for key in figures]

    def cells(by_task: Sequence[Mapping[str, Any]]) -> list[str]:
        values = (by_task[task][key] if task < len(by_task) else None for task, key in columns)
        return ["-" if value is None else f"{value:.1f}" for value in values]

    rows = [
        [published["benchmark"], *(f"T{task + 1}" for task, _ in columns)],
        ["", *(_HEADINGS[key] for _, key in columns)],
        *([f"This run, {protocol} protocol", *cells(reports)] for protocol, reports in measured.items()),
        [f"{published['method']}, as reported", *cells(published["tasks"])],
    ]
    return "\n".join(aligned(rows))
