"""Each strategy keeps one colour on every chart of a page. The colours themselves are in `style.css`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

STATIC = Path(__file__).with_name("static")  # the folder of the style sheet and scripts


class SeriesStyle(NamedTuple):
    """The colour and dash pattern in which a strategy, or another series, is drawn."""

    colour: str  # a CSS variable, so that charts follow the light or dark theme
    dash: str = "solid"


Styles = Mapping[str, SeriesStyle]  # by the name of a strategy, or of another line

GREY = SeriesStyle("--grey")
YARDSTICK = SeriesStyle("--grey", "dot")  # the style of a paper account's yardstick
_RESERVED = {
    "neural": "--blue",
    "rise-fall": "--red",
    "vol-target": "--green",
    "crossover": "--pink",
    "hold": "--black",
}
_COLOURS = ("--blue", "--red", "--green", "--pink", "--amber", "--sky")
_DASHES = ("solid", "dash", "dot")


def series_styles(names: Iterable[str]) -> dict[str, SeriesStyle]:
    """Give each name a line style.

    Built-in strategies always get their reserved colours. Other names take the colours that are left, in order, and are
    dashed and then dotted once the colours run out.
    """
    names = list(names)
    taken = {name: SeriesStyle(_RESERVED[name]) for name in names if name in _RESERVED}
    if "equal-weight" in names and "hold" not in names:  # It is then the yardstick, and takes hold's colour.
        taken["equal-weight"] = SeriesStyle(_RESERVED["hold"])
    free = [
        SeriesStyle(colour, dash)
        for dash in _DASHES
        for colour in _COLOURS
        if SeriesStyle(colour, dash) not in taken.values()
    ]
    others = [name for name in names if name not in taken]
    taken |= {name: free[i % len(free)] for i, name in enumerate(others)}
    return {name: taken[name] for name in names}


def style_of(name: str) -> SeriesStyle:
    """Return the style of a strategy that is drawn alone."""
    return series_styles([name])[name]


def light_colour(name: str) -> str:
    """Return the light theme's value of a CSS colour variable as "rgba(...)", read from the style sheet.

    `name` is such as "--blue", or "--blue/0.2" for that colour at 20% opacity.
    """
    variable, _, opacity = name.partition("/")
    digits = re.findall(rf"{variable}: #(\w+)", (STATIC / "style.css").read_text(encoding="utf-8"))[0]
    red, green, blue = bytes.fromhex(digits)
    return f"rgba({red},{green},{blue},{opacity or 1})"
