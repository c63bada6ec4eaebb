"""Label what a stage's own labels leave out, before its training starts."""

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from ..datasets.dataset import PseudoLabel
from ..errors import InputError
from ..models.detector import PROBDETR
from ..models.discovery import discover_objects
from ..models.proposal_head import ProposalHead
from ..models.tightening import tighten
from .checkpoints import build_stored
from .scoring_pass import each_image, scoring_dataset
from .stage_hook import detector_of

_SAME_OBJECT_IOU = 0.5
_CERTAIN_SCORE = 0.7  # a score estimates the IoU, so even a sure detection stays well below 1


def _most_overlap(boxes: Tensor, others: Tensor, mode: str = "iou") -> Tensor:
    return torch.nn.functional.pad(bbox_overlaps(boxes, others, mode), (0, 1)).amax(1)


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Adds model-labelled objects to the training images, each with a confidence.

    The previous model labels the old classes, which a learn stage would otherwise train as background.
    Clusters of the backbone's features become unknown objects. Neither replaces a real label.

    Args:
        previous: The model of the task before, in a learn stage.
        min_score: The lowest score at which its detections count.
        unknown_per_image: The most clusters taken from one image.
        part_discount: A factor on the confidence of a cluster inside a known object, often a part of it.
    """

    def __init__(
        self,
        previous: str | None = None,
        min_score: float = 0.25,
        unknown_per_image: int = 40,
        part_discount: float = 0.7,
    ) -> None:
        self.previous, self.min_score = previous, min_score
        self.unknown_per_image, self.part_discount = unknown_per_image, part_discount

    @torch.no_grad()
    def before_train(self, runner: Runner) -> None:
        model = detector_of(runner)
        if not (isinstance(model.bbox_head, ProposalHead) and model.has_frozen_backbone()):
            raise InputError("`pseudo_labels` needs a ProposalHead on a frozen backbone.")
        if runner.epoch == runner.max_epochs:
            return
        dataset = scoring_dataset(runner)
        # From its file, since a resumed run holds later weights.
        teacher = build_stored(self.previous).to(model.data_preprocessor.device) if self.previous else None
        found = {}
        for batch in each_image(runner, dataset):
            record = batch["data_samples"][0].record
            labelled = torch.tensor([item.box for item in record.objects if not item.crowd]).reshape(-1, 4)
            pixels = batch["inputs"][0].permute(1, 2, 0).contiguous().numpy()
            batch = model.data_preprocessor(batch)
            features = model.backbone_features(batch["inputs"])
            old = self._old_objects(teacher, features, batch["data_samples"], labelled) if teacher else []
            sure = torch.tensor([item.box for item in old if item.confidence > 0.5]).reshape(-1, 4)
            size = (record.width, record.height)
            found[record.id] = old + self._unknown_objects(
                features[-1][0], pixels, size, torch.cat([labelled, sure]), dataset.classes.unknown_label
            )
        trained = runner.train_dataloader.dataset
        while hasattr(trained, "dataset"):
            trained = trained.dataset
        for share in all_gather_object(found):
            trained.pseudo_labels.update(share)
        count = sum(map(len, trained.pseudo_labels.values()))
        runner.logger.info(f"{count} model-labelled objects join the labels of {len(dataset)} images.")

    def _old_objects(
        self, teacher: PROBDETR, features: tuple[Tensor, ...], samples: list, labelled: Tensor
    ) -> list[PseudoLabel]:
        found: InstanceData = teacher.predict_from_features(features, samples)[0].cpu()
        known = found.labels < len(teacher.bbox_head.classes) - 1
        unlabelled = _most_overlap(found.bboxes, labelled) < 0.7
        found = found[known & unlabelled & (found.scores >= self.min_score)]
        return PseudoLabel.rows(found.bboxes, found.labels, found.scores / _CERTAIN_SCORE)

    def _unknown_objects(
        self, features: Tensor, pixels: np.ndarray, size: tuple[int, int], known: Tensor, label: int
    ) -> list[PseudoLabel]:
        if not self.unknown_per_image:
            return []
        boxes, confidences = discover_objects(features)
        scale = torch.tensor(size * 2)
        known = known / scale
        confidences *= 1 - (1 - self.part_discount) * _most_overlap(boxes, known, "iof")
        confidences *= _most_overlap(boxes, known) < _SAME_OBJECT_IOU
        best = confidences.argsort(descending=True, stable=True)[: 10 * self.unknown_per_image]
        best = best[confidences[best] > 0]
        kept = best[nms(boxes[best], confidences[best], _SAME_OBJECT_IOU)[: self.unknown_per_image]]
        half_patch = max(len(pixels) // features.shape[1] // 2, 1)
        tight = torch.from_numpy(tighten(pixels, boxes[kept].numpy(), half_patch)).float()
        new = _most_overlap(tight, known) < _SAME_OBJECT_IOU  # a loose box may have closed on a known object
        return PseudoLabel.rows(tight[new] * scale, torch.full_like(kept[new], label), confidences[kept[new]])
