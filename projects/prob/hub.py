"""Weights on the Hugging Face hub."""

from .errors import InputError

HUB_SCHEME = "hf://"


def download_weights(address: str) -> str:
    """The local path of the safetensors at ``hf://OWNER/NAME@REVISION``. A cached commit needs no network."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = address.removeprefix(HUB_SCHEME).partition("@")
    try:
        return hf_hub_download(repository, "model.safetensors", revision=revision or None)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download {address}: {error}") from error
