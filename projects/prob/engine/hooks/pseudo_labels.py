"""Label what a stage's own labels leave out, before its training starts."""

from functools import cache, partial
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from torch import Tensor

from ...classes import TaskClasses
from ...datasets.dataset import PseudoLabel
from ...pseudo_labels.sources import Source, TrainingImage, highest_overlap, source_type
from ..checkpoints import build_stored
from ..interface import detector_of, require_methods
from ..scoring_pass import each_image, scoring_dataset

DEFAULT_SOURCE = "clusters"


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Adds pseudo-labels to the training images, each with a confidence. None replaces a real label.

    The previous model labels the old classes, which a learn stage would otherwise train as background, and
    the source labels unknown objects.

    Args:
        previous: The model of the task before, in a learn stage.
        min_score: The lowest score at which its detections count.
        certain_score: The score that counts as a confidence of 1. Even sure boxes score well below 1.
        labelled_iou: From this IoU on, its detection is of an object that has a real label.
        known_confidence: Above this, the source is told of its detection as a known object.
        source: A name in ``PSEUDO_LABEL_SOURCES``, or ``None`` for no unknown objects.
        source_arguments: The arguments of that source.
    """

    def __init__(
        self,
        previous: str | None = None,
        min_score: float = 0.25,
        certain_score: float = 0.7,
        labelled_iou: float = 0.7,
        known_confidence: float = 0.5,
        source: str | None = DEFAULT_SOURCE,
        **source_arguments: Any,
    ) -> None:
        self.previous, self.min_score, self.certain_score = previous, min_score, certain_score
        self.labelled_iou, self.known_confidence = labelled_iou, known_confidence
        self.source: Source | None = source_type(source)(**source_arguments) if source else None

    @torch.no_grad()
    def before_train(self, runner: Runner) -> None:
        require_methods(
            runner, "`pseudo_labels`", "has_frozen_backbone", "backbone_features", "shares_features_with"
        )
        if runner.epoch == runner.max_epochs:
            return
        model, dataset = detector_of(runner), scoring_dataset(runner)
        # From its file, since a resumed run holds later weights.
        teacher = build_stored(self.previous).to(model.data_preprocessor.device) if self.previous else None
        is_frozen, is_shared = model.has_frozen_backbone(), teacher and model.shares_features_with(teacher)
        found: dict[str, list[PseudoLabel]] = {}
        for batch in each_image(runner, dataset):
            record = batch["data_samples"][0].record
            known = torch.tensor([item.box for item in record.objects if not item.crowd]).reshape(-1, 4)
            pixels = batch["inputs"][0].permute(1, 2, 0).contiguous().numpy()
            batch = model.data_preprocessor(batch)
            features = cache(partial(model.backbone_features, batch["inputs"])) if is_frozen else None
            labels = found[record.id] = []
            if teacher:
                seen = features() if is_shared and features else teacher.backbone_features(batch["inputs"])
                (predicted,) = teacher.predict_from_features(seen, batch["data_samples"])
                labels += self._old_objects(predicted.cpu(), teacher.classes, known)
            if self.source:
                confident = [item.box for item in labels if item.confidence > self.known_confidence]
                known = torch.cat([known, torch.tensor(confident).reshape(-1, 4)])
                boxes, scores = self.source(
                    TrainingImage(record.path, (record.width, record.height), pixels, known, features)
                )
                labels += PseudoLabel.rows(
                    boxes, torch.full((len(boxes),), dataset.classes.unknown_label), scores
                )
        trained = runner.train_dataloader.dataset
        while hasattr(trained, "dataset"):
            trained = trained.dataset
        for share in all_gather_object(found):
            trained.pseudo_labels.update(share)
        count = sum(map(len, trained.pseudo_labels.values()))
        runner.logger.info(f"{count} model-labelled objects join the labels of {len(dataset)} images.")

    def _old_objects(self, found: InstanceData, classes: TaskClasses, labelled: Tensor) -> list[PseudoLabel]:
        unlabelled = highest_overlap(found.bboxes, labelled) < self.labelled_iou
        found = found[(found.labels != classes.unknown_label) & unlabelled & (found.scores >= self.min_score)]
        return PseudoLabel.rows(found.bboxes, found.labels, found.scores / self.certain_score)
