"""The open-world metrics for MMEngine's evaluator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import MMLogger

from ..classes import TaskClasses
from ..datasets.formats.records import ImageRecord
from ..errors import InputError
from ..files import write_json
from .matching import Detections
from .scoring import ap_rule, evaluate
from .table import format_table


@METRICS.register_module()
class OWODMetric(BaseMetric):
    """Returns the keys of ``prob eval --json``, saves them, and prints the paper's table.

    Args:
        protocol: ``clean``, or ``paper`` to compare with published tables.
        ap: ``all-point`` or ``11-point``. By default the protocol's own.
        out_file: Where to save the JSON. By default ``owod_PROTOCOL.json`` beside the run's log.
        coco: Whether to add COCO's AP and AR at IoU 0.5 to 0.95, and by object size.
        kwargs: The arguments of ``BaseMetric``. Give a second metric a ``prefix``.
    """

    default_prefix = ""

    def __init__(
        self,
        protocol: str = "clean",
        ap: str | None = None,
        out_file: str | None = None,
        coco: bool = False,
        **kwargs: Any,
    ) -> None:
        # "gpu" means through the process group, also on a CPU. "cpu" needs a shared current directory.
        super().__init__(**{"collect_device": "gpu", **kwargs})
        self.protocol, self.ap, self.out_file, self.coco = protocol, ap_rule(protocol, ap), out_file, coco

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep each image's ground truth and ``pred_instances``."""
        for sample in data_samples:
            if "record" not in sample:
                raise InputError(
                    "OWODMetric takes its ground truth from an OWODDataset; use one for testing."
                )
            found = sample["pred_instances"]
            columns = {key: found[key].detach().cpu().numpy() for key in ("labels", "bboxes", "scores")}
            self.results.append((sample["record"], columns))

    def compute_metrics(self, results: list[tuple[ImageRecord, dict[str, np.ndarray]]]) -> dict:
        """The report of ``evaluate``."""
        records, found = zip(*results, strict=True)
        classes = TaskClasses.from_meta(self.dataset_meta)
        report = evaluate(records, Detections.of(found), classes, self.protocol, self.ap, self.coco)

        logger = MMLogger.get_current_instance()
        logger.info(format_table({"": report}))
        if self.out_file:
            write_json(Path(self.out_file), report)
        elif logger.log_file:
            write_json(Path(logger.log_file).with_name(f"owod_{self.protocol}.json"), report)
        return report
