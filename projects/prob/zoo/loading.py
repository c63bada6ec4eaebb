"""Load a stored model."""

from pathlib import Path

from mmdet.registry import MODELS
from mmengine import Config, init_default_scope

from ..engine.checkpoints import load_from_path
from ..engine.plain_config import config_from_python
from ..errors import InputError
from ..registry import PROBDETR
from .shipped import DEFAULT_MODEL, model_path


def load_model(model: str | Path = DEFAULT_MODEL, device: str = "cpu") -> PROBDETR:
    """A detector by its name, folder or checkpoint file, in eval mode, with ``dataset_meta`` and ``cfg``.

    It can be trained further, and ``mmdet.apis.inference_detector`` takes it. No code in the file is run.
    """
    checkpoint = load_from_path(model_path(model))
    if "cfg" not in checkpoint.get("meta", {}):
        raise InputError(
            f"{model} holds no config that we can read. If it is from the authors' release, run "
            "`prob zoo convert` on it first."
        )
    config = Config(config_from_python(checkpoint["meta"]["cfg"]))
    init_default_scope(config.default_scope)
    detector = MODELS.build(config.model)
    detector.load_state_dict(checkpoint["state_dict"])
    detector.cfg, detector.dataset_meta = config, checkpoint["meta"]["dataset_meta"]
    return detector.to(device).eval()
