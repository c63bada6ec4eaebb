"""What a dataset holds, and what is wrong with it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..classes import UNKNOWN, spelled_twice
from ..datasets.formats.records import Annotations, ImageRecord, Problem
from ..datasets.images.checking import image_problems
from ..datasets.reading import unlabelled_photos, unread_labels
from ..evaluation.table import aligned
from ..process import no_collection


def _distinct_images(splits: Mapping[str, Annotations]) -> Collection[ImageRecord]:
    """Splits may overlap, as VOC's ``train`` and ``trainval`` do."""
    return {str(image.path): image for split in splits.values() for image in split.images}.values()


def _totals(images: Collection[ImageRecord]) -> dict[str, Any]:
    classes = Counter(item.name for image in images for item in image.objects if not item.crowd)
    return {"images": len(images), "boxes": classes.total(), "classes": dict(sorted(classes.items()))}


@no_collection()
def count(splits: Mapping[str, Annotations]) -> dict[str, Any]:
    """Images and usable boxes, in all and by split. Crowd regions are no boxes."""
    by_split = {name: _totals(split.images) for name, split in splits.items()}
    return {**_totals(_distinct_images(splits)), "splits": by_split}


def format_counts(counts: dict[str, Any]) -> str:
    """The table that ``prob check`` prints."""
    columns = [*counts["splits"].items(), *[("total", counts)] * (len(counts["splits"]) > 1)]
    rows = [["", *(name for name, _ in columns)]]
    rows += [[key, *(str(column[key]) for _, column in columns)] for key in ("images", "boxes")]
    for name in counts["classes"]:
        rows.append([f"  {name}", *(str(column["classes"].get(name, 0)) for _, column in columns)])
    return "\n".join(aligned(rows))


def find_problems(splits: Mapping[str, Annotations], whole: Path | None = None) -> Iterator[Problem]:
    """Those of the annotations first, since reading every image takes longer.

    ``whole`` is the dataset, if these are all its splits. Then the files that none of them uses are noted.
    """
    unused = [*unread_labels(whole), *unlabelled_photos(whole, splits.values())] if whole else []
    problems = [*(problem for split in splits.values() for problem in split.problems), *unused]
    yield from dict.fromkeys(problems)
    sources = {
        item.name: split.source
        for split in splits.values()
        for image in split.images
        for item in image.objects
    }
    for names in spelled_twice([*sources, UNKNOWN]):
        source = sources.get(names[-1]) or sources[names[0]]
        yield Problem(source, f"{source} writes one class as {names}; use one spelling.")
    yield from image_problems(_distinct_images(splits))
