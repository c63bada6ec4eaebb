"""The page on which a user names the unknown objects."""

import hashlib
import heapq
import os
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageOps

from ...classes import TaskClasses
from ...datasets.formats.coco import REVIEW_DESCRIPTION
from ...datasets.formats.coco_writing import coco_box, coco_header
from ...inference.results import ImageResult
from ...models.taught.prototypes import around, inside
from ...outputs import PICTURES, WRITTEN_BY
from ..page import write_page
from ..pictures import data_url, thumbnail
from .grouping import group_by_appearance
from .sources import picture_name

MOST_CROPS = 5000  # grouping takes memory by the square of this
_CROP_SIDE, _CROP_MARGIN = 104, 0.12
_PREVIEW_SIDE = 320
_RING_WEIGHT = 0.5


class _Crop(NamedTuple):
    score: float
    serial: int  # settles equal scores
    photo: int
    coco: dict[str, Any]
    picture: str
    appearance: np.ndarray


class Review:
    """Collects the photos, and the most confident unknown boxes among them."""

    def __init__(self, classes: TaskClasses) -> None:
        self.classes = classes
        self.photos: list[dict[str, Any]] = []
        self.crops: list[_Crop] = []  # a heap, with the least confident on top
        self._unlisted: list[dict[str, Any]] = []  # the rest, as entries of the saved file
        self._serials = count(1)

    def add(
        self, image: dict[str, Any], path: Path, result: ImageResult, drawn: Image.Image | None = None
    ) -> None:
        """``image`` is the photo's entry in the COCO file, and ``drawn`` its picture with the boxes."""
        shown = result.pred_instances
        unknown = shown[shown.labels == self.classes.unknown_label]
        # Without taking off its surroundings, a box joins whatever else is seen in such a place.
        where = result.features, unknown.bboxes / result.size
        appearances = (inside(*where) - _RING_WEIGHT * around(*where)).numpy()
        for score, box, appearance in zip(
            unknown.scores.tolist(), unknown.bboxes.tolist(), appearances, strict=True
        ):
            picture = thumbnail(result.pixels, box, _CROP_SIDE, _CROP_MARGIN)
            serial = next(self._serials)
            entry = coco_box(serial, image["id"], 0, np.round(box, 1).tolist())
            crop = _Crop(score, serial, len(self.photos), entry, picture, appearance.copy())
            heapq.heappush(self.crops, crop)
            if len(self.crops) > MOST_CROPS:
                self._unlisted.append(heapq.heappop(self.crops).coco)
        self.photos.append(
            {
                "coco": {**image, "path": str(path.absolute())},
                "picture": quote(
                    os.fsencode(f"{PICTURES}/{picture_name(Path(image['file_name'])).as_posix()}")
                ),
                "found": Counter(self.classes.names[label] for label in shown.labels),
            }
        )
        if drawn and path.suffix.lower() in (".tif", ".tiff"):  # which browsers do not show
            self.photos[-1]["preview"] = data_url(ImageOps.contain(drawn, (_PREVIEW_SIDE,) * 2))

    def save(self, path: Path) -> None:
        """Group the crops, and write the page."""
        crops = sorted(self.crops, key=lambda crop: crop.serial)
        groups = group_by_appearance(
            np.array([crop.appearance for crop in crops]), np.array([crop.score for crop in crops])
        )
        content = {
            "header": coco_header([], {"description": REVIEW_DESCRIPTION}),
            "known": self.classes.known,
            "photos": self.photos,
            "crops": [
                {
                    "photo": crop.photo,
                    "coco": crop.coco,
                    "score": round(crop.score, 2),
                    "picture": crop.picture,
                }
                for crop in crops
            ],
            "groups": [rows.tolist() for rows in groups],
            "unlisted": self._unlisted,
        }
        # The browser keeps the user's names under this key, which another run's page must not share.
        key = hashlib.sha256(repr((self.photos, content["groups"])).encode()).hexdigest()[:16]
        write_page(path, "review.html", content={**content, "key": key}, generator=WRITTEN_BY)
