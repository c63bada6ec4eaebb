"""Downloads that are either whole or absent, also when several processes ask at once."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .files import writing_atomically

HUB_SCHEME = "hf://"
_SILENCE = 60  # seconds after which a server is given up


def cache_folder(name: str) -> Path:
    """A folder in ``~/.cache/prob-owod``, or under ``XDG_CACHE_HOME``."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "prob-owod", name)


def mirrored(url: str, name: str) -> str:
    """``PROB_MIRROR`` is the address of a folder that holds our downloads, each under its ``name``."""
    return f"{mirror.rstrip('/')}/{name}" if (mirror := os.environ.get("PROB_MIRROR")) else url


@contextmanager
def one_at_a_time(path: Path) -> Iterator[None]:
    """Wait until no other process works on ``path``."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def download(url: str, path: Path, by_hand: str, sha256: str | None = None) -> Path:
    """Fetch ``url`` unless ``path`` exists. ``by_hand`` tells the user what to do if that fails."""
    if path.exists():
        return path
    import gdown  # it also gets past Google Drive's confirmation page

    with one_at_a_time(path):
        if path.exists():
            return path
        digest = hashlib.sha256()
        try:
            with writing_atomically(path) as file:
                quiet = not sys.stderr.isatty()
                gdown.download(url, file, quiet, use_cookies=False, hasher=digest, timeout=_SILENCE)
                if sha256 not in (None, digest.hexdigest()):
                    raise gdown.exceptions.DownloadError("what arrived has the wrong checksum")
        except (OSError, gdown.exceptions.DownloadError) as error:
            raise InputError(f"Cannot download {url} ({' '.join(str(error).split())}).\n{by_hand}") from error
    return path


def download_weights(address: str) -> str:
    """The local path of the safetensors at ``hf://OWNER/NAME@REVISION``. A cached commit needs no network."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = address.removeprefix(HUB_SCHEME).partition("@")
    try:
        return hf_hub_download(repository, "model.safetensors", revision=revision or None)
    except Exception as error:  # a broken connection raises those of its HTTP client, which varies by version
        raise InputError(f"Cannot download {address}: {error}") from error
