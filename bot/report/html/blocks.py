"""What a page is made of. Every text in a block is plain text; the template escapes it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from bot.report.csv_export import csv_text
from bot.report.formatting import column_texts
from bot.report.html.palette import SeriesStyle, Styles


class Cell(NamedTuple):
    text: str
    detail: str = ""  # small print under the text, in a header or a left column
    style: SeriesStyle | None = None  # a swatch before the text, in a header or a left column
    heat: float | None = None  # a tint behind it, from -1 to 1
    link: str = ""


@dataclass(frozen=True)
class TableBlock:
    title: str
    header: Sequence[Cell | str]
    rows: Sequence[Sequence[Cell | str]]
    values: pd.DataFrame  # unrounded, for the CSV
    note: str = ""
    left: int = 1  # columns aligned left
    long: bool = False  # scrolls within the page, and sorts by any column
    words: int = 0  # columns of prose at the end, also aligned left

    @property
    def file_name(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower()).strip("-") + ".csv"

    @property
    def csv(self) -> str:
        return csv_text(self.values)

    @property
    def explained(self) -> bool:
        """Whether its rows begin with a term and what it means."""
        return bool(self.rows and isinstance(first := self.rows[0][0], Cell) and first.detail)


@dataclass(frozen=True)
class Chart:
    title: str
    figure: dict[str, Any]  # Plotly's data and layout
    note: str = ""
    legend: Styles = field(default_factory=dict)  # by legend group
    off: Sequence[str] = ()  # groups that are hidden until the reader asks for them
    half: bool = False  # shares a row on a wide screen
    height: int = 300

    def __bool__(self) -> bool:
        """A chart with nothing to draw is left out."""
        return any(pd.notna(trace.get("y", trace.get("close"))).any() for trace in self.figure["data"])

    @property
    def over_time(self) -> bool:
        """Such a chart can be zoomed."""
        return all(trace["x"].dtype.kind == "M" for trace in self.figure["data"])


@dataclass(frozen=True)
class Selector:
    """One block at a time, picked from a list."""

    label: str
    options: Mapping[str, "Block | None"]
    filters: bool = False  # any option but the first leaves only its own rows in the long tables that follow


class Tile(NamedTuple):
    figure: str
    detail: str


@dataclass(frozen=True)
class Tiles:
    """A few figures in large type, by label."""

    figures: Mapping[str, Tile | str]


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
    tiles: Tiles | None = None
    note: str = ""


class Card(NamedTuple):
    name: str
    state: str
    figure: str
    facts: Mapping[str, str]
    style: SeriesStyle
    link: str = ""


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


class Button(NamedTuple):
    label: str
    link: str


@dataclass(frozen=True)
class Buttons:
    buttons: Sequence[Button]


@dataclass(frozen=True)
class Form:
    action: str
    submit: str
    hidden: Mapping[str, str]
    inputs: Mapping[str, str] = field(default_factory=dict)  # the type of each, by name
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    method: str = "get"
    cancel: str = ""  # where to go instead


class Health(NamedTuple):
    """The daemon's, at the top of a page."""

    headline: str
    detail: str
    problems: Sequence[str]
    healthy: bool
    idle: bool = False
    expires: str = ""  # when a snapshot stops being news


Block = TableBlock | Chart | Selector | Tiles | Facts | Notes | Headline | Cards | Buttons | Form


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]
    lead: str = ""


def table_of(title: str, values: pd.DataFrame, forms: Mapping[str, str] | None = None, **details: Any) -> TableBlock:
    """A frame as it stands. `forms` gives the format of numbers by column."""
    columns = [column_texts(values[name], (forms or {}).get(str(name))) for name in values]
    header = [str(name).replace("_", " ").capitalize() for name in values]
    return TableBlock(title, header, list(zip(*columns, strict=True)), values, **details)
