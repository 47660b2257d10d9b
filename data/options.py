"""This module defines `Options`, the flags with which a user says how files are read and where tickers come from."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from data.calendar import Calendar
from data.feeds import feed_named, minutes_in
from sinnbot_runtime.errors import InputError, unknown_name_error

Keywords = dict[str, Any]  # the keyword arguments of a call, such as those of `load`

CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "prices": ("as-traded", "adjusted"),
    "events": ("checked", "listed"),
}
COLUMNS = ("date", "time", "symbol", "open", "high", "low", "close", "adj_close", "volume", "dividend", "split")


def flag(meaning: str, metavar: str) -> Any:
    """Declare an optional field of a dataclass, with the help text and placeholder that the command line shows."""
    return field(default=None, metadata={"help": meaning, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """How to read prices.

    Each field is a flag of the commands, a keyword of `load` and a key of the daemon's config.
    """

    date_order: str | None = flag("How to read a date like 01/02/2024.", "dmy|mdy|ymd")
    decimal: str | None = flag("The decimal mark in a number like 1.234.", ".|,")
    prices: str | None = flag("Whether prices already include the listed events.", "as-traded|adjusted")
    columns: str | None = flag("Which column holds what, such as close=Latest.", "FIELD=NAME,...")
    zone: str | None = flag("The zone of times that give none, or SYMBOL=NAME,...", "NAME")
    dated_at: str | None = flag("Which end of itself a bar is dated at, or SYMBOL=start,...", "start|end")
    events: str | None = flag("Whether splits and dividends are checked against the price.", "checked|listed")
    volume_unit: str | None = flag("Shares in one unit of volume; 0 ignores it.", "N")
    regular_hours: bool = field(default=False, metadata={"help": "Keep only the exchange's own session."})
    exchange: str | None = flag("Whose sessions intraday files follow, such as XLON.", "MIC")
    feed: str | None = flag("Where tickers come from: yahoo, alpaca, alpaca-iex or alpaca-realtime.", "NAME")
    interval: str | None = flag("The length of a ticker's bars: 1d, or 1m to 60m.", "5m")

    @staticmethod
    def among(keywords: Keywords) -> "Options":
        """Make options from the keywords that are fields of `Options`, and ignore the other keywords."""
        return Options(**{each.name: keywords[each.name] for each in fields(Options) if each.name in keywords})

    def keywords(self) -> Keywords:
        """Return the fields of `Options` as keywords for `load`, without any fields that a subclass adds."""
        return {each.name: getattr(self, each.name) for each in fields(Options)}

    def __post_init__(self) -> None:
        """Refuse any invalid value now, before a file is read."""
        for name, choices in CHOICES.items():
            check_choice(f"--{name.replace('_', '-')}", getattr(self, name), choices)
        for name in "columns", "zone", "dated_at":
            if not isinstance(text := getattr(self, name), str | None):
                raise InputError(
                    f"--{name.replace('_', '-')} takes text, as on the command line, not a {type(text).__name__}."
                )
        if self.volume_unit is not None and not 0 <= number_or_nan(self.volume_unit) < math.inf:
            raise InputError(f"--volume-unit is a number of shares, such as 100 or 1e6, not {self.volume_unit!r}.")
        if self.regular_hours not in (True, False, None):
            raise InputError(f"regular_hours is true or false, not {self.regular_hours!r}.")
        feed_named(self.feed)
        minutes_in(self.interval)
        if self.exchange is not None:
            Calendar(self.exchange)
        for side in _pairs(self.dated_at).values():
            check_choice("--dated-at", side, ("start", "end"))
        for name in self.chosen_columns:
            check_choice("field in --columns", name, COLUMNS)
        for name in _pairs(self.zone).values():
            try:
                ZoneInfo(name)
            except (KeyError, ValueError, OSError):
                raise unknown_name_error(
                    "--zone", name, ["America/New_York", "UTC", *sorted(available_timezones())]
                ) from None

    @property
    def chosen_columns(self) -> dict[str, str]:
        """The column that `--columns` gives for each field, as a name or as a number counted from 1."""
        pairs = _pairs(self.columns)
        if "" in pairs:
            raise InputError(f"Write --columns FIELD=NAME, such as close={pairs['']}.")
        return {re.sub("[- ]", "_", name): column for name, column in pairs.items()}

    def zone_of(self, symbol: str) -> ZoneInfo | None:
        """Return the zone that `--zone` gives for this symbol, or else for all symbols, or else None."""
        zones = _pairs(self.zone)
        name = zones.get(symbol.lower()) or zones.get("")
        return ZoneInfo(name) if name else None

    def dated_at_of(self, symbol: str, by_name: bool = False) -> str | None:
        """Return "start" or "end" if `--dated-at` says at which end of itself this symbol's bar is dated.

        With `by_name`, a value that was given for all symbols does not count.
        """
        sides = _pairs(self.dated_at)
        return sides.get(symbol.lower(), None if by_name else sides.get(""))


def check_choice(setting: str, value: object, choices: Sequence[str]) -> None:
    """Refuse the value of a setting unless it is None or one of the choices."""
    if value not in (None, *choices):
        raise unknown_name_error(setting, str(value), choices)


def number_or_nan(value: Any) -> float:
    """Convert a user's value to a float. What is no number becomes NaN, which then fails any check of its range."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _pairs(text: str | None) -> dict[str, str]:
    """Parse a flag such as `a=1,b=2`. Keys are put in lower case, and a value that stands alone has the key ""."""
    if text is None:
        return {}
    items = (item.rpartition("=") for item in text.split(","))
    return {key.strip().lower(): value.strip() for key, _, value in items}
