"""HTML pages that work from disk. A user's text is escaped wherever a template puts it."""

from pathlib import Path
from typing import Any

import jinja2

from ..files import write_atomically

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("pages")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill in a template of ``pages/``. Values are escaped."""
    write_atomically(path, _TEMPLATES.get_template(template).render(values).encode(errors="replace"))
