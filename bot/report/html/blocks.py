"""What a page is made of. Every text in a block is plain text; the template escapes it."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd

from bot.report.csv_export import write_csv
from bot.report.formatting import number
from bot.report.html.palette import SeriesStyle


class Cell(NamedTuple):
    text: str
    detail: str = ""  # small print under the text, in a header or a left column
    style: SeriesStyle | None = None  # a swatch before it, likewise
    heat: float | None = None  # a tint behind it, from -1 to 1


@dataclass(frozen=True)
class TableBlock:
    title: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    values: pd.DataFrame  # unrounded, for the CSV
    note: str = ""
    left: int = 1  # columns aligned left
    long: bool = False  # scrolls within the page

    @property
    def download(self) -> tuple[str, str]:
        """A file name, and the CSV as a link that needs no server."""
        text = io.StringIO()
        write_csv(self.values, text)
        name = re.sub(r"\W+", "-", self.title.lower()).strip("-")
        return f"{name}.csv", "data:text/csv;charset=utf-8," + quote(text.getvalue(), safe=",:", errors="replace")


@dataclass(frozen=True)
class Chart:
    title: str
    figure: dict[str, Any]  # Plotly's data and layout
    note: str = ""
    legend: Mapping[str, SeriesStyle] = field(default_factory=dict)  # by legend group
    off: Sequence[str] = ()  # groups that are hidden until the reader asks for them
    half: bool = False  # shares a row on a wide screen
    height: int = 300

    def __bool__(self) -> bool:
        """A chart with nothing to draw is left out."""
        return any(value is not None for trace in self.figure["data"] for value in trace["y"])


@dataclass(frozen=True)
class Selector:
    """One block at a time, picked from a list."""

    label: str
    options: Mapping[str, "Block"]


@dataclass(frozen=True)
class Tiles:
    """A few figures in large type, by label."""

    figures: Mapping[str, str]


@dataclass(frozen=True)
class Facts:
    """Short texts by label."""

    texts: Mapping[str, str]


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str]
    urgent: bool = False


@dataclass(frozen=True)
class Headline:
    """The answer that a page exists to give."""

    label: str
    headline: str
    lines: Sequence[str]


Block = TableBlock | Chart | Selector | Tiles | Facts | Notes | Headline


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]
    lead: str = ""


def table_of(title: str, values: pd.DataFrame, forms: Mapping[str, str] | None = None, **details: Any) -> TableBlock:
    """A frame as it stands. `forms` gives the format of numbers by column."""
    columns = [_texts(values[name], (forms or {}).get(str(name))) for name in values]
    header = [Cell(str(name).replace("_", " ").capitalize()) for name in values]
    return TableBlock(
        title, header, [[Cell(text) for text in row] for row in zip(*columns, strict=True)], values, **details
    )


def _texts(column: "pd.Series[Any]", form: str | None) -> list[str]:
    if pd.api.types.is_datetime64_any_dtype(column):
        dates_only = pd.DatetimeIndex(column.dropna()).is_normalized
        return list(column.dt.strftime("%Y-%m-%d" if dates_only else "%Y-%m-%d %H:%M").fillna("-"))
    if form or pd.api.types.is_float_dtype(column):
        return [number(value, form or ",.6g") for value in column.tolist()]
    return ["-" if pd.isna(value) else str(value) for value in column.tolist()]
