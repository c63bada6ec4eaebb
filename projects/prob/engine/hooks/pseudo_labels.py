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

from ...datasets.dataset import PseudoLabel
from ...pseudo_labels.ranking import confidences_by_rank
from ...pseudo_labels.sources import Source, TrainingImage, highest_overlap, source_type
from ..checkpoints import build_stored
from ..interface import detector_of, require_methods
from ..scoring_pass import each_image, scoring_dataset

DEFAULT_SOURCE = "clusters"


def _ranked(
    found: dict[str, list[PseudoLabel]], label: int, half_rank: float
) -> dict[str, list[PseudoLabel]]:
    """The same labels. Those of the class ``label`` have their confidences by rank."""
    own = [[item for item in labels if item.label == label] for labels in found.values()]
    by_rank = confidences_by_rank(
        [torch.tensor([item.confidence for item in some]) for some in own], half_rank
    )
    return {
        key: [item for item in labels if item.label != label]
        + [item._replace(confidence=value) for item, value in zip(some, values.tolist(), strict=True)]
        for (key, labels), some, values in zip(found.items(), own, by_rank, strict=True)
    }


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
        half_rank: If given, the source's confidences only rank its labels; see ``confidences_by_rank``.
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
        half_rank: float | None = None,
        **source_arguments: Any,
    ) -> None:
        self.previous, self.min_score, self.certain_score = previous, min_score, certain_score
        self.labelled_iou, self.known_confidence = labelled_iou, known_confidence
        self.half_rank = half_rank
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
        unknown_label = dataset.classes.unknown_label
        found: dict[str, list[PseudoLabel]] = {}
        for batch in each_image(runner, dataset):
            record = batch["data_samples"][0].record
            known = torch.tensor([item.box for item in record.objects if not item.crowd]).reshape(-1, 4)
            pixels = batch["inputs"][0].permute(1, 2, 0).contiguous().numpy()
            batch = model.data_preprocessor(batch)
            features = cache(partial(model.backbone_features, batch["inputs"])) if is_frozen else None
            labels = found[record.id] = []
            others = None
            if teacher:
                seen = features() if is_shared and features else teacher.backbone_features(batch["inputs"])
                predicted = teacher.predict_from_features(seen, batch["data_samples"])[0].cpu()
                by_name = torch.tensor(dataset.classes.labels(teacher.classes.names))
                predicted.labels = by_name[predicted.labels]
                is_unknown = predicted.labels == unknown_label
                labels += self._old_objects(predicted[~is_unknown], known)
                others = predicted[is_unknown]
            if self.source:
                confident = [item.box for item in labels if item.confidence > self.known_confidence]
                known = torch.cat([known, torch.tensor(confident).reshape(-1, 4)])
                size = record.width, record.height
                image = TrainingImage(record.path, size, pixels, known, features, others)
                boxes, scores = self.source(image)
                labels += PseudoLabel.rows(boxes, torch.full((len(boxes),), unknown_label), scores)
        found = {key: labels for share in all_gather_object(found) for key, labels in share.items()}
        if self.half_rank:
            found = _ranked(found, unknown_label, self.half_rank)
        trained = runner.train_dataloader.dataset
        while hasattr(trained, "dataset"):
            trained = trained.dataset
        trained.pseudo_labels.update(found)
        count = sum(map(len, trained.pseudo_labels.values()))
        runner.logger.info(f"{count} model-labelled objects join the labels of {len(dataset)} images.")

    def _old_objects(self, found: InstanceData, labelled: Tensor) -> list[PseudoLabel]:
        unlabelled = highest_overlap(found.bboxes, labelled) < self.labelled_iou
        found = found[unlabelled & (found.scores >= self.min_score)]
        return PseudoLabel.rows(found.bboxes, found.labels, found.scores / self.certain_score)
