"""Where the shipped configs are."""

from pathlib import Path

from .errors import InputError

METAFILE = "metafile.yml"


def configs_folder() -> Path:
    """In the package if it is installed, and in a checkout ``configs/prob`` or ``configs``."""
    package = Path(__file__).parent
    for folder in (package / "configs", *(package.parents[1] / name for name in ("configs/prob", "configs"))):
        if (folder / METAFILE).exists():
            return folder
    raise InputError(f"PROB's configs are missing. Copy its configs/ to {package / 'configs'}.")


def recipe_names() -> list[str]:
    """The shipped configs that ``prob run`` takes."""
    files = configs_folder().glob("*/*.py")
    return sorted(path.stem for path in files if path.parent.name not in ("_base_", "zoo"))


def config_path(name: str) -> str:
    """The file of a shipped config, by its name without folder or suffix. For use in ``_base_``."""
    for path in configs_folder().glob("*/**/*.py"):
        if path.stem == name:
            return str(path)
    raise InputError(
        f"{name} is neither a file nor a shipped recipe. Those are: {', '.join(recipe_names())}."
    )
