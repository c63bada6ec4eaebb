"""The models that come with the package. Cheap to import."""

from pathlib import Path

DEFAULT_MODEL = "prob-dinov2-s-voc"


def model_path(model: str | Path) -> Path:
    """The file of a shipped model by its name. Anything else is a path, and so is a name that is one."""
    shipped = {path.stem: path for path in Path(__file__).parent.glob("*.safetensors")}
    return Path(model) if Path(model).exists() else shipped.get(str(model), Path(model))
