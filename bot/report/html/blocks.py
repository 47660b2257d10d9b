"""A page is a list of sections, and a section is a list of the blocks that are defined here.

Every text in a block is plain text, which the template `blocks.html` escapes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from bot.report.csv_export import csv_text
from bot.report.formatting import column_texts
from bot.report.html.palette import SeriesStyle, Styles


class Cell(NamedTuple):
    """A table cell that has more than plain text."""

    text: str
    detail: str = ""  # small print under the text, in a header or a left column
    style: SeriesStyle | None = None  # a swatch before the text, in a header or a left column
    heat: float | None = None  # the background's tint, from -1 (a deep loss) to 1 (a deep gain)
    link: str = ""


@dataclass(frozen=True)
class TableBlock:
    """A table of formatted cells, with a button that saves the values behind them as CSV."""

    title: str
    header: Sequence[Cell | str]
    rows: Sequence[Sequence[Cell | str]]
    values: pd.DataFrame  # the unrounded values, for the CSV
    note: str = ""
    left_columns: int = 1  # how many columns at the start are aligned left
    long: bool = False  # A long table scrolls within the page, and can be sorted by any column.
    prose_columns: int = 0  # how many columns at the end hold prose, and so are aligned left too

    @property
    def file_name(self) -> str:
        """Return the name under which the browser saves the table's CSV, made from the table's title."""
        return re.sub(r"\W+", "-", self.title.lower()).strip("-") + ".csv"

    @property
    def csv(self) -> str:
        """Return the table's unrounded values as CSV text, which the page embeds for its download button."""
        return csv_text(self.values)

    @property
    def explained(self) -> bool:
        """Return whether the rows begin with a term and its explanation. Phones lay such tables out differently."""
        first = self.rows[0][0] if self.rows else None
        return isinstance(first, Cell) and bool(first.detail)


@dataclass(frozen=True)
class Chart:
    """A Plotly chart, with the title, note and legend that the page draws around it."""

    title: str
    figure: dict[str, Any]  # Plotly's data and layout
    note: str = ""
    legend: Styles = field(default_factory=dict)  # the style of each legend button, by its traces' name
    hidden: Sequence[str] = ()  # the names in the legend that are hidden until the reader asks for them
    half_width: bool = False  # whether the chart shares a row with another on a wide screen
    height: int = 300  # in pixels

    def __bool__(self) -> bool:
        """Return whether the chart has any value to draw. The page leaves out blocks that are false."""
        return any(pd.notna(trace.get("y", trace.get("close"))).any() for trace in self.figure["data"])

    @property
    def over_time(self) -> bool:
        """Return whether the x axis is time, in which case the page lets the reader zoom."""
        return all(trace["x"].dtype.kind == "M" for trace in self.figure["data"])


@dataclass(frozen=True)
class Selector:
    """A drop-down list that shows one of several blocks at a time."""

    label: str
    options: Mapping[str, "Block | None"]
    filters: bool = False  # If true, any option but the first also filters the section's long tables to its rows.


class Tile(NamedTuple):
    """A figure in large type, with a line of small print under it."""

    figure: str
    detail: str


@dataclass(frozen=True)
class Tiles:
    """A row of figures in large type, each under its label."""

    figures: Mapping[str, Tile | str]


@dataclass(frozen=True)
class Facts:
    """A list of short texts, each beside its label."""

    texts: Mapping[str, str]


@dataclass(frozen=True)
class Notes:
    """Paragraphs of remarks, which are highlighted as warnings if they are `urgent`."""

    lines: Sequence[str]
    urgent: bool = False


@dataclass(frozen=True)
class Headline:
    """The box that gives a page's main answer: a question as `label`, the answer, and sentences of evidence."""

    label: str
    headline: str
    lines: Sequence[str]
    tiles: Tiles | None = None
    note: str = ""


class Card(NamedTuple):
    """The summary of one paper account on the dashboard's overview."""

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
    """A link that looks like a button."""

    label: str
    link: str


@dataclass(frozen=True)
class Buttons:
    buttons: Sequence[Button]


@dataclass(frozen=True)
class Form:
    """An HTML form that is sent to the address `action`, by a button labelled `submit`."""

    action: str
    submit: str
    hidden: Mapping[str, str]
    inputs: Mapping[str, str] = field(default_factory=dict)  # each input's HTML type, by its name
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each drop-down's options, by its name
    method: str = "get"
    cancel: str = ""  # the address of a "Cancel" link, if there is one


class HealthBanner(NamedTuple):
    """The banner at the top of a dashboard page that says whether the daemon is running, and lists its problems."""

    headline: str
    detail: str
    problems: Sequence[str]
    healthy: bool
    idle: bool = False  # whether no daemon is trading, which need not be a problem
    expires: str = ""  # in a snapshot, the time after which the page warns that it is out of date


Block = TableBlock | Chart | Selector | Tiles | Facts | Notes | Headline | Cards | Buttons | Form


@dataclass(frozen=True)
class Section:
    """A titled part of a page, which begins with the sentence `lead`. Blocks that are None are left out."""

    title: str
    blocks: Sequence[Block | None]
    lead: str = ""


def table_of(title: str, values: pd.DataFrame, forms: Mapping[str, str] | None = None, **details: Any) -> TableBlock:
    """Return a table block that shows every column of a DataFrame, under a header made from the column names.

    `forms` gives the format of the numbers by column, and `details` are further fields of `TableBlock`.
    """
    columns = [column_texts(values[name], (forms or {}).get(str(name))) for name in values]
    header = [str(name).replace("_", " ").capitalize() for name in values]
    return TableBlock(title, header, list(zip(*columns, strict=True)), values, **details)
