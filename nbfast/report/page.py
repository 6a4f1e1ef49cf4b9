"""Fill a template, with the style and the script inside the page."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from nbfast import __version__
from nbfast.core.errors import counted
from nbfast.report.citations import Bibliography
from nbfast.report.tables import PAGE_SIZE

FOLDER = Path(__file__).parent / "templates"


def render(template: str, notes: Iterable[object], *, is_interactive: bool = False, **content: Any) -> str:
    """Make the page. Everything in `content` is escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "in_words": _in_words}
    environment.globals |= {"counted": counted, "page_size": PAGE_SIZE}
    style, script = ((FOLDER / name).read_text(encoding="utf-8") for name in ("report.css", "table.js"))
    scripts = (
        [*_plotting_scripts(), script + (FOLDER / "plots.js").read_text(encoding="utf-8")]
        if is_interactive
        else [script]
    )
    return environment.get_template(template).render(
        version=__version__,
        notes=list(dict.fromkeys([notes] if isinstance(notes, str) else map(str, notes))),
        bibliography=Bibliography(),
        style=style,
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts],
        **content,
    )


def _plotting_scripts() -> list[str]:
    """Read BokehJS from its package, which takes half a second to import."""
    folder = distribution("bokeh").locate_file("bokeh/server/static/js")
    return [
        Path(str(folder), name).read_text(encoding="utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js")
    ]


def _in_words(items: Iterable[object], conjunction: str = "and") -> str:
    """Write "a, b and c"."""
    names = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
