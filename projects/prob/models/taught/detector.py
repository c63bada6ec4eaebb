"""A detector that was taught more classes, and cannot have forgotten the earlier ones."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine import Config
from torch import Tensor, nn

from ...classes import TaskClasses
from ..detector import Maps, Samples
from ..predictions import EMPTY, BatchPredictions
from ..proposal.detector import ProposalDETR
from .prototypes import ClassPrototypes

DEFAULT_TAUGHT_THRESHOLD = 0.25


@dataclass(frozen=True)
class Merging:
    """How the two detectors' boxes become one prediction.

    Args:
        inside_share: An unknown box is part of a taught object if over this share of it is in that box.
        min_score: The taught box must also have this score.
        exclusion_power: The unknown score is then multiplied by ``(1 - score)`` to this power.
        reserved_slots: Two heads' weak scores do not compare, so the best so many taught boxes always stay.
    """

    inside_share: float = 0.5
    min_score: float = DEFAULT_TAUGHT_THRESHOLD
    exclusion_power: float = 2
    reserved_slots: int = 5


def _best(found: BatchPredictions, merits: Tensor, most: int | None = None) -> BatchPredictions:
    return found.take(merits.argsort(descending=True)[:, :most])


@MODELS.register_module()
class TaughtDETR(ProposalDETR):
    """Two detectors on one frozen backbone.

    The earlier one is frozen too, and still predicts its classes and unknown. The other, which is this
    ``ProposalDETR`` itself, predicts the classes taught since, with scores weighed by ``ClassPrototypes``.

    Args:
        earlier: The config of the earlier detector, without its backbone.
        merging: The fields of ``Merging``.
        config: The arguments of ``ProposalDETR``.
    """

    def __init__(self, earlier: dict, merging: dict | None = None, **config: Any) -> None:
        super().__init__(**config)
        self.merging = Merging(**(merging or {}))
        self.earlier: ProposalDETR = MODELS.build({**earlier, "backbone": {"type": nn.Identity}})
        self.earlier.requires_grad_(False).eval()
        self.taught_classes = TaskClasses.from_known(self.classes.known, self.earlier.classes.known).current
        self.bbox_head.silent_labels = self.classes.labels(self.earlier.classes.names)
        self.prototypes = ClassPrototypes(len(self.taught_classes), config["neck"]["in_channels"][-1])

    @classmethod
    def from_models(
        cls, start: ProposalDETR, trained: ProposalDETR, prototypes: ClassPrototypes, frozen: ProposalDETR
    ) -> "TaughtDETR":
        """The model that knows the classes of ``trained``, in eval mode and with a ``cfg``.

        Args:
            start: The stored model that was taught.
            trained: Its trainable part, after training on the new classes.
            prototypes: Those of the new classes.
            frozen: What goes on predicting the old classes: ``start``, or its ``earlier`` if the classes
                that it was taught have trained on.
        """
        config = start.cfg.to_dict()
        earlier = config["model"] if frozen is start else config["model"]["earlier"]
        earlier.pop("backbone", None)
        config["model"] = trained.trainable_config() | {"type": cls.__name__, "earlier": earlier}
        classes = TaskClasses.from_known(trained.classes.known, start.classes.known)
        config["test_dataloader"]["dataset"].update(
            tasks=[list(classes.previous), list(classes.current)], task=None
        )
        if frozen is not start:
            prototypes = start.prototypes.extended(prototypes)
        model = MODELS.build(Config(config).model)
        model.load_state_dict(
            trained.state_dict()
            | frozen.state_dict(prefix="earlier.")
            | prototypes.state_dict(prefix="prototypes.")
        )
        model.cfg = Config(config)
        return model.eval()

    def trainable_config(self) -> dict:
        own = {
            key: item for key, item in super().trainable_config().items() if key not in ("earlier", "merging")
        }
        return own | {"type": ProposalDETR.__name__}

    def trainable_state(self, classes: TaskClasses) -> dict[str, Tensor]:
        state = super().trainable_state(classes)
        return {key: item for key, item in state.items() if not key.startswith(("earlier.", "prototypes."))}

    def train(self, mode: bool = True) -> "TaughtDETR":
        """The earlier detector stays in eval mode."""
        super().train(mode)
        self.earlier.eval()
        return self

    def predict_batch(self, features: Maps, data_samples: Samples | None = None) -> BatchPredictions:
        """A taught box's score is the geometric mean of the head's and of ``box_similarity``."""
        self.earlier.precision = self.precision
        earlier = self.earlier.predict_batch(features, data_samples)
        taught = super().predict_batch(features, data_samples)
        similarities = self.prototypes.box_similarity(features[-1], taught.boxes)
        rows = taught.labels[..., None] - len(self.earlier.classes.known)
        scores = taught.scores * similarities.gather(2, rows)[..., 0]
        taught = taught._replace(scores=scores.sqrt().where(taught.scores != EMPTY, EMPTY))
        return self._merged(earlier, _best(taught, taught.scores))

    def _merged(self, earlier: BatchPredictions, taught: BatchPredictions) -> BatchPredictions:
        merging = self.merging
        is_unknown = (earlier.labels == self.earlier.classes.unknown_label) & (earlier.scores != EMPTY)
        within = bbox_overlaps(earlier.boxes, taught.boxes, "iof", eps=1e-12) > merging.inside_share
        claims = within * (taught.scores * (taught.scores >= merging.min_score))[:, None]
        earlier = earlier._replace(
            scores=earlier.scores
            * torch.where(is_unknown, (1 - claims.amax(2)) ** merging.exclusion_power, 1),
            labels=earlier.labels.masked_fill(is_unknown, self.classes.unknown_label),
        )
        joined = BatchPredictions(*(torch.cat(columns, 1) for columns in zip(taught, earlier, strict=True)))
        slots = torch.arange(joined.scores.shape[1], device=joined.scores.device)
        reserved = (slots < merging.reserved_slots) & (joined.scores != EMPTY)
        wanted = _best(joined, joined.scores + reserved, self.bbox_head.settings.max_per_img)
        return _best(wanted, wanted.scores)
