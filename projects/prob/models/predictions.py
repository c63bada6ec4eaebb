"""A batch's detections, as tensors of a fixed size."""

from typing import NamedTuple

from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

EMPTY = -1.0  # the score of a slot that holds no detection


def box_scale(sample: DetDataSample, original: bool) -> list[float]:
    """Width, height, width, height of the model's input, in its own pixels or the original image's."""
    height, width = sample.img_shape[:2]
    x_scale, y_scale = sample.get("scale_factor", (1, 1)) if original else (1, 1)
    return [width / x_scale, height / y_scale] * 2


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """From each image's ``values``, (batch, all) or (batch, all, width), its ``rows``, (batch, some)."""
    return values.gather(1, rows if values.ndim == 2 else rows[..., None].expand(-1, -1, values.shape[2]))


class BatchPredictions(NamedTuple):
    """What a head predicts, and an ONNX file returns. Leading dimensions are (batch, slots), best first."""

    boxes: Tensor  # x1 y1 x2 y2, as fractions of the image
    scores: Tensor
    labels: Tensor
    objectness: Tensor

    def take(self, slots: Tensor) -> "BatchPredictions":
        """These slots, (batch, some), of each image."""
        return BatchPredictions(*(rows_of(column, slots) for column in self))

    def instances(self, samples: list[DetDataSample], original: bool) -> list[InstanceData]:
        """MMDetection's form, in the pixels of the model's input or of the ``original`` image."""
        return [
            InstanceData(
                bboxes=boxes * boxes.new_tensor(box_scale(sample, original)),
                scores=scores,
                labels=labels,
                objectness=objectness,
            )[scores != EMPTY]
            for sample, boxes, scores, labels, objectness in zip(samples, *self, strict=True)
        ]
