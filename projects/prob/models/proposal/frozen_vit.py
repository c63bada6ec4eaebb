"""A frozen vision transformer from timm, whose weights stay on the hub."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import safetensors.torch
import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...downloads import download_weights
from ...errors import InputError
from ..fast.acceleration import accelerate
from ..fast.vit import attend_by_head
from ..precision import working_dtype


@MODELS.register_module()
class FrozenViT(nn.Module):
    """Returns the patch tokens of some blocks, each as a map (batch, channels, rows, columns).

    The transformer is no submodule, so that optimizers, checkpoints and model files leave it out.

    Args:
        architecture: The name of a ``VisionTransformer`` in timm.
        weights: ``hf://OWNER/NAME@COMMIT``. The commit is what ties a trained head to its backbone.
        out_indices: The blocks, from 0.
        window: A larger image goes through in tiles of at most so many patches a side, so that its cost
            grows with its area and not with the square of that.
        with_pixels: Whether the images themselves come first among the maps, for a neck that reads them.
    """

    def __init__(
        self,
        architecture: str,
        weights: str,
        out_indices: Sequence[int],
        window: int | None = None,
        with_pixels: bool = False,
    ) -> None:
        import timm  # takes a second, which other backbones need not wait

        super().__init__()
        if architecture not in timm.list_models(module="vision_transformer"):
            raise InputError(f"`architecture` is {architecture!r}, which is no VisionTransformer in timm.")
        if not re.fullmatch(r"hf://[\w.-]+/[\w.-]+@[0-9a-f]{40}", weights):
            raise InputError(
                f"`weights` is {weights!r}; it must be hf://OWNER/NAME@COMMIT, with all 40 digits."
            )
        self.architecture, self.weights, self.out_indices = architecture, weights, list(out_indices)
        self.window, self.with_pixels = window, with_pixels
        with torch.device("meta"):
            transformer: Any = timm.create_model(
                architecture, dynamic_img_size=True, num_classes=0, weight_init="skip"
            )
        try:
            transformer.load_state_dict(safetensors.torch.load_file(download_weights(weights)), assign=True)
        except RuntimeError as error:
            raise InputError(f"{weights} does not hold the weights of a {architecture}.") from error
        attend_by_head(transformer)
        self.patch: int = transformer.patch_embed.patch_size[0]
        self.transformer: Any
        vars(self)["transformer"] = accelerate(transformer).eval().requires_grad_(False)

    def extra_repr(self) -> str:
        tiles = f", tiles of {self.window}" if self.window else ""
        pixels = ", pixels" * self.with_pixels
        return f"{self.architecture}, {self.weights}, blocks {self.out_indices}{tiles}{pixels}"

    def _apply(self, fn: Callable, recurse: bool = True) -> "FrozenViT":
        self.transformer._apply(fn, recurse)
        return self

    def _in_tiles(self, images: Tensor) -> Sequence[Tensor]:
        for axis in (2, 3):
            patches = images.shape[axis] // self.patch
            if self.window and patches > self.window:
                side = math.ceil(patches / math.ceil(patches / self.window)) * self.patch
                tiles = [self._in_tiles(tile) for tile in images.split(side, axis)]
                return [torch.cat(maps, axis) for maps in zip(*tiles, strict=True)]
        return self.transformer.forward_intermediates(
            images, self.out_indices, norm=True, stop_early=True, intermediates_only=True
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """From (batch, 3, height, width). Each side is stretched to a multiple of the patch."""
        size = tuple(side + -side % self.patch for side in images.shape[2:])
        if size != images.shape[2:]:
            images = nn.functional.interpolate(images, size, mode="bilinear")
        maps = [*[images] * self.with_pixels, *self._in_tiles(images)]
        return tuple(
            item.to(working_dtype(images)).contiguous(memory_format=torch.channels_last) for item in maps
        )
