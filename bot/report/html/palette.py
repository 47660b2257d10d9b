"""One colour for each strategy, on every chart of every page. The colours themselves are in `style.css`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

STATIC = Path(__file__).with_name("static")  # the styles and scripts


class SeriesStyle(NamedTuple):
    colour: str  # a CSS variable, so that charts follow light and dark
    dash: str = "solid"


Styles = Mapping[str, SeriesStyle]  # by the name of a strategy, or of another line

GREY = SeriesStyle("--grey")
YARDSTICK = SeriesStyle("--grey", "dot")  # beside a paper account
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
    """Built-in strategies always have the same. Others take what is left, and are dashed once colours run out."""
    names = list(names)
    taken = {name: SeriesStyle(_RESERVED[name]) for name in names if name in _RESERVED}
    if "equal-weight" in names and "hold" not in names:  # the yardstick in its place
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
    """What "--blue", or "--blue/0.2" for a wash of it, is on a light page."""
    variable, _, opacity = name.partition("/")
    digits = re.findall(rf"{variable}: #(\w+)", (STATIC / "style.css").read_text(encoding="utf-8"))[0]
    red, green, blue = bytes.fromhex(digits)
    return f"rgba({red},{green},{blue},{opacity or 1})"
