"""Sections as one HTML file that carries its own styles, scripts and data."""

import functools
import importlib.util
import os
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import jinja2

from bot.report.html.blocks import Section
from bot.report.html.charts import label
from data.files.tables import SUFFIXES
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError

Destination = str | os.PathLike[str]


def write_page(path: Destination, kind: str, title: str, subtitle: str, sections: Iterable[Section | None]) -> Path:
    """Atomically: a reader sees the old page or the new one, never a part."""
    if Path(path).suffix.lower() in SUFFIXES:
        raise InputError(f"The report is a web page, and {path} is named like a table. Give it a name ending in .html.")
    page = _template().render(
        kind=kind,
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section],
        version=version("sinnbot"),
        plotly=_plotly(),
    )
    try:
        with replacing(Path(path)) as draft:
            draft.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}.") from None
    return Path(path)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"kind": lambda block: type(block).__name__, "label": label}
    return environment.get_template("page.html")


def _plotly() -> str:
    """Its JavaScript, found without importing its Python."""
    package = importlib.util.find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
