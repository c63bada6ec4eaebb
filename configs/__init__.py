"""The shipped recipes and the configs that they inherit from."""

from pathlib import Path

from prob_owod.errors import InputError

METAFILE = Path(__file__).with_name("metafile.yml")


def config_path(name: str) -> str:
    """The file of a shipped config, by its name without folder or suffix. For use in ``_base_``."""
    shipped = {path.stem: path for path in Path(__file__).parent.glob("*/*.py")}
    if name not in shipped:
        recipes = sorted(stem for stem, path in shipped.items() if path.parent.name not in ("_base_", "zoo"))
        raise InputError(f"{name} is neither a file nor a shipped recipe. Those are: {', '.join(recipes)}.")
    return str(shipped[name])
