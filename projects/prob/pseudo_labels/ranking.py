"""Rank a dataset's segments by how likely each is an object. Only the labelled classes teach what one is."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms

from ..errors import InputError
from .cues import Cues
from .label_file import Labels

_IS_KNOWN, _IS_OTHER = 0.7, 0.4  # IoUs with a labelled box
_WEIGHTS = (1.0, 1.6, -0.5, -1.4, 0.6)  # of the columns of `evidence`, chosen on held-out photos


def _standard(values: Tensor) -> Tensor:
    return (values - values.mean(0)) / values.std(0).clamp(min=1e-6)


def _wholeness(cues: Cues, steps: int = 1000, batch: int = 4096, width: int = 32) -> Tensor:
    """The log probability of being a labelled object, by a small network that cannot see the class."""
    inputs, is_known = _standard(cues.class_free), cues.known_iou > _IS_KNOWN
    (rows,) = torch.where(is_known | (cues.known_iou < _IS_OTHER))
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Linear(inputs.shape[1], width), nn.GELU(), nn.Linear(width, 1), nn.Flatten(0)
        )
        optimizer = torch.optim.Adam(network.parameters(), 1e-2, weight_decay=3e-4)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for some in rows[torch.randint(len(rows), (steps, batch))]:
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(
                network(inputs[some]), is_known[some].float()
            ).backward()
            optimizer.step()
            schedule.step()
    return functional.logsigmoid(network(inputs).detach())


def _likeness(cues: Cues) -> Tensor:
    """Along the line from the other segments' mean feature to the labelled classes'.

    A classifier that can do more learns those very classes, and ranks other objects worse.
    """
    is_known = cues.known_iou > _IS_KNOWN
    known, labels = cues.appearance[is_known].float(), cues.known_label[is_known]
    objects = torch.stack([known[labels == label].mean(0) for label in labels.unique()]).mean(0)
    direction = objects - cues.appearance[cues.known_iou < _IS_OTHER].mean(0, dtype=torch.float32)
    return torch.cat([some.float() @ direction for some in cues.appearance.split(2**16)])


def evidence(photos: Sequence[Cues]) -> tuple[Tensor, ...]:
    """For each photo, (segments, 5): wholeness, likeness, typicality, known share and quality."""
    cues = Cues(*map(torch.cat, zip(*photos, strict=True)))
    if (cues.known_iou > _IS_KNOWN).sum() < 1 or (cues.known_iou < _IS_OTHER).sum() < 1:
        raise InputError(
            "The ranking learns from segments on labelled objects and off them, and one kind is missing."
        )
    others = torch.stack([_likeness(cues), cues.typicality, cues.known_share, cues.quality], 1)
    return torch.cat([_wholeness(cues)[:, None], _standard(others)], 1).split(
        [len(item.boxes) for item in photos]
    )


def confidences_by_rank(merits: Sequence[Tensor], half_rank: float) -> tuple[Tensor, ...]:
    """For each photo's labels, from their rank in the whole dataset.

    A confidence is one half where, on average, ``half_rank`` labels of a photo are better.
    """
    ranks = torch.cat(list(merits)).argsort(descending=True, stable=True).argsort() / len(merits)
    return (1 / (1 + ranks / half_rank)).split(list(map(len, merits)))


def ranked_labels(
    photos: Sequence[Cues],
    evidences: Sequence[Tensor],
    weights: Sequence[float] = _WEIGHTS,
    most: int = 60,
    same_object_iou: float = 0.5,
    half_rank: float = 8,
) -> list[Labels]:
    """Each photo's best segments that repeat neither a labelled object nor each other."""
    boxes, merits = [], []
    for cues, columns in zip(photos, evidences, strict=True):
        is_new = cues.known_iou < same_object_iou
        found, merit = cues.boxes[is_new], columns[is_new] @ torch.tensor(weights)
        kept = nms(found, merit, same_object_iou)[:most]
        boxes.append(found[kept])
        merits.append(merit[kept])
    return list(zip(boxes, confidences_by_rank(merits, half_rank), strict=True))
