"""Detections as Label Studio's own tasks. Its COCO import would drop the scores."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from mmengine.structures import InstanceData

from ...outputs import FRAMES, WRITTEN_BY
from .sources import Sources, common_folder, is_video

_IMAGE, _BOXES = "image", "label"


def document_root(sources: Sources, out: Path) -> Path:
    """What ``LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT`` must be. A storage has to lie below it."""
    folders = {out / FRAMES if is_video(path) else sources.root for path in sources.files.values()}
    return common_folder(folders).parent


def labelling_config(names: Sequence[str]) -> bytes:
    """The XML of a labelling interface for boxes of these classes."""
    view = ElementTree.Element("View")
    view.append(ElementTree.Comment(f' name="generator" content="{WRITTEN_BY}" '))
    ElementTree.SubElement(view, "Image", name=_IMAGE, value=f"${_IMAGE}")
    boxes = ElementTree.SubElement(view, "RectangleLabels", name=_BOXES, toName=_IMAGE)
    for name in names:
        ElementTree.SubElement(boxes, "Label", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode").encode()


def task(served: Path, width: int, height: int, found: InstanceData, names: Sequence[str]) -> dict[str, Any]:
    """``served`` is the image's path below the document root. Boxes are in percent of the image."""
    percent = found.bboxes.double().numpy() / ([width, height] * 2) * 100
    results = [
        {
            "id": f"box{index}",
            "type": "rectanglelabels",
            "from_name": _BOXES,
            "to_name": _IMAGE,
            "original_width": width,
            "original_height": height,
            "image_rotation": 0,
            "score": found.scores[index].item(),
            "value": {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
            | {"rectanglelabels": [names[found.labels[index]]]},
        }
        for index, (x1, y1, x2, y2) in enumerate(percent.tolist())
    ]
    score = found.scores.mean().item() if results else 0.0
    return {
        "predictions": [{"model_version": WRITTEN_BY, "score": score, "result": results}],
        "data": {_IMAGE: f"/data/local-files/?d={quote(os.fsencode(served.as_posix()))}"},
    }
