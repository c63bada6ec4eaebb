"""A frozen backbone's features on disk, so that each picture goes through it once."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ..files import write_atomically
from .precision import working_dtype

_VERSION = 1
DEFAULT_LIMIT_GB = 25  # holds the training images of VOC 2007
_KEEP_FREE = 10 * 10**9  # bytes of the disk that are left to checkpoints and to the user
_ENTRIES = f"{'[0-9a-f]' * 2}/{'[0-9a-f]' * 64}.safetensors"
_LOOKS = 50  # at the folder while it fills, since other processes may fill it too
_PROCESS_START = time.time()


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


class FeatureCache:
    """Stands in for ``backbone(images)``.

    An entry is named by the very pixels that reach the backbone, and by the backbone's layers, weights and
    precision. So no change to an image, a pipeline or a model can meet a stale entry. Features are always
    rounded to 16 bits and computed one image at a time, so a hit and a miss give the same result.

    At its limit the cache deletes the entries that were used longest ago, but none that this process has
    used: epochs go through all images in turn, so each would be gone just before its next use.
    """

    def __init__(self, backbone: nn.Module, folder: Path, limit_gb: float = DEFAULT_LIMIT_GB) -> None:
        self.backbone, self.folder = backbone, folder
        self.writable, self._is_full, self._allowance = True, False, 0
        settings = f"{_VERSION} {backbone} {getattr(backbone, 'out_indices', None)}"
        self._backbone_digest = hashlib.sha256(settings.encode())
        for tensor in backbone.state_dict().values():
            self._backbone_digest.update(_bytes_of(tensor))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # features tell what the photos show
        available = sum(entry.st_size for entry, _ in self._entries()) + shutil.disk_usage(folder).free
        self.limit = max(int(min(limit_gb * 1e9, available / 2, available - _KEEP_FREE)), 0)  # in bytes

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
            with suppress(OSError):  # another user's entry
                os.utime(path)
            return [stored[str(level)] for level in range(len(stored))]
        maps = [
            features[0].permute(1, 2, 0).to("cpu", torch.bfloat16).contiguous()
            for features in self.backbone(image[None])
        ]
        if self.writable and not self._is_full:
            content = safetensors.torch.save({str(level): item for level, item in enumerate(maps)})
            if self._allowance < len(content):
                self._allowance = self.make_room(max(len(content), self.limit // _LOOKS))
            self._is_full = self._allowance < len(content)
            if not self._is_full:
                self._allowance -= len(content)
                write_atomically(path, content, writer=uuid.uuid4().hex)
        return maps

    def make_room(self, wanted: int = 0) -> int:
        """Delete old entries until ``wanted`` more bytes fit. Returns how many of those do."""
        entries = sorted(self._entries(), key=lambda entry: entry[0].st_mtime)
        room = self.limit - sum(entry.st_size for entry, _ in entries)
        for entry, path in entries:
            if room >= wanted or entry.st_mtime >= _PROCESS_START:
                break
            path.unlink(missing_ok=True)
            room += entry.st_size
        return min(room, wanted)

    def _entries(self) -> Iterator[tuple[os.stat_result, Path]]:
        """By their exact form, since the folder may hold a user's files too."""
        for path in self.folder.glob(_ENTRIES):
            with suppress(FileNotFoundError):  # another process has just deleted it
                yield path.stat(), path
