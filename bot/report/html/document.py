"""This module renders the page templates, and writes HTML files that carry their own styles, scripts and data."""

import functools
import importlib.util
import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from bot.report.html.blocks import HealthBanner, Section
from bot.report.html.charts import label
from bot.report.html.packing import pack, pack_text
from bot.report.html.palette import STATIC
from data.readers.files.disk import SUFFIXES
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError

Destination = str | os.PathLike[str]


def write_page(
    path: Destination,
    kind: str,
    title: str,
    subtitle: str,
    sections: Iterable[Section | None],
    health: HealthBanner | None = None,
) -> Path:
    """Write sections as one self-contained HTML file, and return its path.

    `kind`, such as "Backtest", is shown above the title. The file is replaced atomically, so a reader never sees a part
    of a page. A name that looks like a price file's is refused, so that a slip cannot overwrite the user's data.
    """
    if Path(path).suffix.lower() in SUFFIXES:
        raise InputError(f"The report is a web page, and {path} is named like a table. Give it a name ending in .html.")
    page = render(
        "file.html",
        kind=kind,
        title=title,
        subtitle=subtitle,
        sections=sections,
        health=health,
        plotly=_packed_plotly(),
    )
    try:
        with replacing(Path(path)) as draft:
            draft.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from None
    return Path(path)


def render(template: str, **values: Any) -> str:
    """Return the HTML that the Jinja template called `template` makes of `values`."""
    return _environment().get_template(template).render(values)


def plotly_file() -> Path:
    """Return the path of Plotly's JavaScript bundle, without the cost of importing Plotly."""
    package = importlib.util.find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


@functools.cache
def _environment() -> jinja2.Environment:
    """Return the Jinja environment of all pages, which escapes every value and has the filters that they use."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), STATIC]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = version("sinnbot")
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "label": label,
        "pack": pack,
        "pack_text": pack_text,
        "texts": lambda rows: [[cell if isinstance(cell, str) else cell.text for cell in row] for row in rows],
    }
    return environment


@functools.cache
def _packed_plotly() -> str:
    """Return Plotly's JavaScript, compressed for embedding in a page that must open offline."""
    return pack_text(plotly_file().read_text(encoding="utf-8"))
