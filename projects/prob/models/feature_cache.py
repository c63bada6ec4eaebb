"""A frozen backbone's features on disk, so that each picture goes through it once."""

import hashlib
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ..files import write_atomically
from .precision import working_dtype

_VERSION = 1
_KEEP_FREE = 10 * 2**30  # bytes of the disk that are left to checkpoints and to the user


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


class FeatureCache:
    """Stands in for ``backbone(images)``.

    An entry is named by the very pixels that reach the backbone, and by the backbone's layers, weights and
    precision. So no change to an image, a pipeline or a model can meet a stale entry. Features are always
    rounded to 16 bits and computed one image at a time, so a hit and a miss give the same result.
    """

    def __init__(self, backbone: nn.Module, folder: Path) -> None:
        self.backbone, self.folder = backbone, folder
        self.writable = True
        settings = f"{_VERSION} {backbone} {getattr(backbone, 'out_indices', None)}"
        self._backbone_digest = hashlib.sha256(settings.encode())
        for tensor in backbone.state_dict().values():
            self._backbone_digest.update(_bytes_of(tensor))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # features tell what the photos show

    def __call__(self, images: Tensor) -> tuple[Tensor, ...]:
        by_level = zip(*map(self._features, images), strict=True)
        return tuple(
            torch.stack(maps).permute(0, 3, 1, 2).to(images.device, working_dtype(images))
            for maps in by_level
        )

    def _features(self, image: Tensor) -> list[Tensor]:
        """Each level as (rows, columns, channels)."""
        digest = self._backbone_digest.copy()
        digest.update(f"{tuple(image.shape)} {working_dtype(image)}".encode())
        digest.update(_bytes_of(image))
        name = digest.hexdigest()
        path = self.folder / name[:2] / f"{name}.safetensors"
        with suppress(OSError, safetensors.SafetensorError):  # a damaged entry is computed again
            stored = safetensors.torch.load_file(path)
            return [stored[str(level)] for level in range(len(stored))]
        maps = [
            features[0].permute(1, 2, 0).to("cpu", torch.bfloat16).contiguous()
            for features in self.backbone(image[None])
        ]
        if self.writable and shutil.disk_usage(self.folder).free > _KEEP_FREE:
            content = safetensors.torch.save({str(level): item for level, item in enumerate(maps)})
            write_atomically(path, content, writer=uuid.uuid4().hex)
        return maps
