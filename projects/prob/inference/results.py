"""The one result type of inference."""

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor


class ImageResult(DetDataSample):
    """MMDetection's result for one image, with what the workflows need of the same forward pass.

    Its ``pred_instances`` are the confident boxes: clipped to the image, and one for each object.
    """

    raw_instances: InstanceData  # the benchmark's top 100
    pixels: np.ndarray  # upright uint8 BGR, (height, width, 3)
    features: Tensor  # the backbone's last map, (channels, rows, columns)

    @property
    def size(self) -> Tensor:
        """Width, height, width, height: boxes divided by it are in fractions of the image."""
        return torch.tensor(self.pixels.shape[1::-1] * 2)
