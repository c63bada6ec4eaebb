"""The models that ``configs/metafile.yml`` lists. Cheap to import."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..config_files import METAFILE, configs_folder
from ..downloads import cache_folder
from ..errors import InputError

DEFAULT_MODEL = "prob-dinov2-s-voc"
ZOO_SCHEME = "prob://"
_SOURCES = ("Measured here", "Reported by the authors")


class ZooModel(NamedTuple):
    """One entry of the index."""

    name: str
    url: str | None  # a model without one comes with the package
    member: str | None  # its file in the archive at that address
    results: list[dict[str, Any]]

    @property
    def path(self) -> Path:
        """Where it is, or will be once it has been fetched."""
        return (cache_folder("models") if self.url else Path(__file__).parent) / f"{self.name}.safetensors"


@cache
def zoo_models() -> dict[str, ZooModel]:
    """By name."""
    import yaml

    entries = yaml.safe_load((configs_folder() / METAFILE).read_bytes())["Models"]
    return {
        entry["Name"]: ZooModel(
            entry["Name"],
            entry["Weights"] if "://" in entry["Weights"] else None,
            entry.get("Archive Member"),
            entry["Results"],
        )
        for entry in entries
    }


def named_model(name: str) -> ZooModel:
    """By ``NAME`` or ``prob://NAME``."""
    if model := zoo_models().get(name.removeprefix(ZOO_SCHEME)):
        return model
    raise InputError(f"There is no model {name}. `prob zoo list` has the names.")


def find_model(model: str | Path) -> ZooModel | None:
    """``None`` for a path, which a name is too if there is a file or a folder of that name."""
    is_name = str(model).startswith(ZOO_SCHEME) or (
        str(model) == Path(model).stem and not Path(model).exists()
    )
    return named_model(str(model)) if is_name else None


def model_path(model: str | Path) -> Path:
    """Where a model is, by its name or its path."""
    return found.path if (found := find_model(model)) else Path(model).expanduser()


def result_tables() -> dict[str, list[list[str]]]:
    """Rows of text under a row of headings, for each source of figures."""
    metrics = ("Known mAP", "Unknown recall")
    tables = {source: [["Model", "Data", "Protocol", *metrics]] for source in _SOURCES}
    for model in zoo_models().values():
        for result in model.results:
            figures = (str(result["Metrics"].get(metric, "-")) for metric in metrics)
            tables[result["Source"]].append([model.name, result["Dataset"], result["Protocol"], *figures])
    return tables
