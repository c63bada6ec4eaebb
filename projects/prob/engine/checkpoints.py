"""Model files, and checkpoint loading that never runs a file's code."""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import safetensors.torch
import torch
from mmdet.registry import MODELS
from mmengine import Config, init_default_scope
from mmengine.fileio import LocalBackend, register_backend

from ..classes import TaskClasses
from ..compat.checkpoints import load_pickle
from ..datasets.dataset import dataset_meta
from ..downloads import download, download_weights
from ..errors import InputError, MissingFileError
from ..files import check_format_version, write_atomically
from ..models.class_rows import CLASS_NAMES_KEY
from ..models.detector import OpenWorldDetector
from .migrations import migrated_config, migrated_state
from .plain_config import (
    config_from_json,
    config_from_python,
    config_to_json,
    config_to_python,
    foreign_config,
    inference_config,
)

FORMAT_VERSION = 2
VERSION_KEY = "prob_format_version"
MODEL_FILE = "model.safetensors"


def save_model(path: Path, state: dict[str, torch.Tensor], config: dict) -> None:
    """Write the weights as safetensors, with the config for inference as JSON in the header."""
    header = {VERSION_KEY: str(FORMAT_VERSION), "prob_config": config_to_json(inference_config(config))}
    tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in state.items()}
    write_atomically(path, safetensors.torch.save(tensors, header))


def weights_file(model: str | Path) -> Path:
    """``model`` is that file, or a model's folder."""
    path = Path(model).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def load_from_path(filename: str | Path, map_location: Any = "cpu") -> dict:
    """A model folder, safetensors or a pickle, as the dict that MMEngine expects of a checkpoint."""
    path = weights_file(filename)
    if not path.is_file():
        raise MissingFileError(f"There is no model or checkpoint at {path}.")
    return _read_safetensors(path) if path.suffix == ".safetensors" else _read_pickle(path, map_location)


def build_stored(filename: str | Path) -> OpenWorldDetector:
    """The detector in a model file or checkpoint, in eval mode, with its ``cfg`` and ``dataset_meta``."""
    checkpoint = load_from_path(filename)
    if CLASS_NAMES_KEY not in checkpoint.get("state_dict", {}):
        raise InputError(
            f"{filename} is no model of ours. If it is from the authors' release, run "
            "`prob zoo convert` on it first."
        )
    if "cfg" not in checkpoint.get("meta", {}):
        raise InputError(
            f"{filename} holds no config that we can read. If its model has a class of your own, import that "
            "module first: with the `prob` command, add --import MODULE."
        )
    config = Config(config_from_python(checkpoint["meta"]["cfg"]))
    init_default_scope(config.default_scope)
    detector = MODELS.build(config.model)
    detector.load_state_dict(checkpoint["state_dict"])
    detector.cfg, detector.dataset_meta = config, checkpoint["meta"]["dataset_meta"]
    return detector.eval()


def _read_safetensors(path: Path) -> dict:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header, state = file.metadata() or {}, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Fetch it again.") from error
    if "prob_config" not in header:
        return {"state_dict": state}
    check_format_version(path, header.get(VERSION_KEY), FORMAT_VERSION)
    try:
        config = migrated_config(inference_config(config_from_json(header["prob_config"])))
        dataset = config["test_dataloader"]["dataset"]
        classes = TaskClasses.at_task(dataset["tasks"], dataset.get("task"))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is refused: {error}") from error
    meta = {"cfg": config_to_python(config), "dataset_meta": dataset_meta(classes)}
    return {"state_dict": migrated_state(state), "meta": meta}


def _read_pickle(path: Path, map_location: Any) -> dict:
    try:
        checkpoint = load_pickle(path, map_location)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is refused: it is damaged, cut short, or holds objects that could run code. "
            "Fetch it again, or ask for the weights as safetensors."
        ) from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path} is not a checkpoint.")
    # MMEngine executes the configs that a checkpoint holds, so only their data goes on.
    meta, runtime = checkpoint.get("meta", {}), checkpoint.get("message_hub", {}).get("runtime_info", {})
    check_format_version(path, meta.get(VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)  # others' have none
    text = meta.pop("cfg", "")
    meta.pop("config", None)
    runtime.pop("cfg", None)
    with suppress(SyntaxError, ValueError, KeyError, TypeError, AttributeError):
        config, is_ours = config_from_python(text), CLASS_NAMES_KEY in checkpoint["state_dict"]
        meta["cfg"] = config_to_python(
            migrated_config(inference_config(config)) if is_ours else foreign_config(config)
        )
    return checkpoint


def load_from_url(url: str, map_location: Any = "cpu") -> dict:
    """Cached under the name that PyTorch gives it, so that other models find their downloads."""
    name = Path(urlparse(url).path).name
    if name.endswith(".safetensors"):  # ours nearly all have one name
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{name}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    by_hand = (
        "Fetch it by hand, and put its path in the config in place of the address; "
        "a backbone's is model.backbone.init_cfg.checkpoint."
    )
    was_cached = path.exists()
    download(url, path, by_hand)
    try:
        return load_from_path(path, map_location)
    except InputError:
        if not was_cached:  # or else it may be another program's
            path.unlink(missing_ok=True)
        raise


def load_from_hub(address: str, map_location: Any = "cpu") -> dict:
    """MMEngine's loader for ``hf://OWNER/NAME@REVISION``."""
    return load_from_path(download_weights(address))


@register_backend("atomic", force=True)
class AtomicBackend(LocalBackend):
    """For ``CheckpointHook``, so that a kill leaves no half-written checkpoint."""

    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_atomically(Path(filepath), obj)
