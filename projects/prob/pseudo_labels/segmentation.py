"""Everything in a photo that SAM 2 (Ravi et al., 2024) outlines: objects, their parts and the background."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, nms
from torchvision.transforms.v2 import functional as transforms

from ..errors import InputError
from ..models.precision import autocast, working_dtype

_SIDE = 512  # pixels, about those of a VOC photo; the masks have a quarter of that
_WEIGHTS: dict[str, Any] = {
    "pretrained_model_name_or_path": "facebook/sam2.1-hiera-tiny",
    "revision": "de431c4043854a71d8101e17995dfe596bf101a5",
}
_IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


class Segments(NamedTuple):
    """One photo's segments. SAM answers each point of a grid with three masks of different extent."""

    masks: Tensor  # (n, rows, columns), boolean
    boxes: Tensor  # (n, 4), corners as fractions of the photo
    quality: Tensor  # (n,), SAM's own estimate of the mask's IoU
    stability: Tensor  # (n,), the IoU of the masks at a high and a low threshold
    votes: Tensor  # (n, 3), how many points had it as each of their three answers
    known_masks: Tensor  # (known, rows, columns), the mask in each labelled box


def half_precision(device: torch.device) -> AbstractContextManager:
    """bfloat16, unless the CPU would emulate it."""
    return autocast("auto" if device.type == "cpu" else "bfloat16", device)


def normalised(photo: Image.Image, side: int, device: torch.device) -> Tensor:
    """Stretched to (1, 3, side, side), as both SAM and DINOv2 take it."""
    pixels = torch.from_numpy(np.array(photo.resize((side, side), Image.Resampling.BICUBIC))).to(device)
    return transforms.normalize(pixels.permute(2, 0, 1)[None] / 255, *_IMAGENET)


def mask_boxes(logits: Tensor, stray_share: float = 0.05) -> Tensor:
    """From square masks, (n, side, side), to corners as fractions, (n, 4), finer than the masks' pixels.

    Specks are left out: up to ``stray_share`` of a mask on each side, if a gap parts them from the rest.
    """
    masks = (logits > 0).short()
    peaks, counts = (
        functional.interpolate(torch.stack(along, 1).float(), _SIDE, mode="linear")
        for along in (
            [logits.amax(1), logits.amax(2)],
            [masks.sum(axis, dtype=masks.dtype) for axis in (1, 2)],
        )
    )
    before, places = counts.cumsum(2), torch.arange(_SIDE, device=logits.device)
    before, is_gap = before / before[..., -1:].clamp(min=1e-9), peaks <= 0
    starts = ((places + 1) * (is_gap & (before < stray_share))).amax(2)
    ends = places.where(is_gap & (before > 1 - stray_share), _SIDE).amin(2)
    return torch.cat([starts, ends], 1) / _SIDE


def _channels_last(module: Any, arguments: tuple, inputs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """The decoder reads its maps cell by cell, which in their own layout takes most of its time."""
    maps = (key for key in inputs if key.startswith("image_"))
    moved = {
        key: inputs[key].to(working_dtype(inputs[key]), memory_format=torch.channels_last) for key in maps
    }
    return arguments, inputs | moved


class Segmenter:
    """Prompts SAM with a grid of points.

    Args:
        points: Along each side of the grid.
        most: Segments of one photo, the best by quality times stability.
    """

    def __init__(self, device: str, points: int = 24, most: int = 400) -> None:
        try:
            from transformers import Sam2Config, Sam2Model
        except ImportError as error:
            raise InputError("SAM needs `transformers`. In the clone, run: pip install '.[sam]'") from error

        config: Any = Sam2Config.from_pretrained(**_WEIGHTS)
        config.prompt_encoder_config.image_size = _SIDE
        config.vision_config.backbone_feature_sizes = [[_SIDE // stride] * 2 for stride in (4, 8, 16)]
        self.model: Any = Sam2Model.from_pretrained(**_WEIGHTS, config=config, dtype=torch.float32)
        self.model.to(device).eval()
        self.model.mask_decoder.transformer.register_forward_pre_hook(_channels_last, with_kwargs=True)
        along = (torch.arange(points, device=device) + 0.5) * _SIDE / points
        self.grid, self.most = torch.cartesian_prod(along, along)[None, :, None], most

    @torch.no_grad()
    def __call__(self, photo: Image.Image, known_boxes: Tensor) -> Segments:
        """``known_boxes`` are corners as fractions of the photo, (known, 4)."""
        pixels = normalised(photo, _SIDE, self.grid.device)
        logits, quality, known = self._answers(pixels, known_boxes.to(self.grid) * _SIDE)
        core, reach = ((logits > level).sum((1, 2), dtype=torch.int16) for level in (1, -1))
        boxes, stability = mask_boxes(logits), core / reach.clamp(min=1)
        kept = nms(boxes, quality * stability, 0.75)
        kept = kept[(stability[kept] > 0.4) & (boxes[kept, 2:] > boxes[kept, :2]).all(1)][: self.most]
        votes = (box_iou(boxes[kept], boxes) > 0.75).unflatten(1, (-1, 3)).sum(1)
        return Segments(logits[kept] > 0, boxes[kept], quality[kept], stability[kept], votes, known > 0)

    def _answers(self, pixels: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits and the quality of every point's three masks, and the logits of each box's one."""
        with half_precision(pixels.device):
            seen = [
                item.to(working_dtype(item)).contiguous() for item in self.model.get_image_embeddings(pixels)
            ]
            batches = self.grid.split(1024 if pixels.is_cuda else 8, 1)
            answers = [self.model(image_embeddings=seen, input_points=points) for points in batches]
            logits = torch.cat([item.pred_masks.flatten(0, 2) for item in answers])
            quality = torch.cat([item.iou_scores.flatten() for item in answers]).float()
            if not len(boxes):
                return logits, quality, logits[:0]
            known = self.model(image_embeddings=seen, input_boxes=boxes[None], multimask_output=False)
            return logits, quality, known.pred_masks.flatten(0, 2)
