"""What a user can say to settle an ambiguous file."""

import math
from dataclasses import dataclass, field, fields
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from data.calendar import Calendar
from data.feeds import feed_named, minutes_in
from sinnbot_runtime.errors import InputError, unknown_name_error

CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ","), "prices": ("as-traded", "adjusted")}
COLUMNS = ("date", "time", "symbol", "open", "high", "low", "close", "adj_close", "volume", "dividend", "split")


def flag(meaning: str, metavar: str) -> Any:
    """An optional field, with what the command line shows for it."""
    return field(default=None, metadata={"help": meaning, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """Each field is a flag of the commands, a keyword of `load` and a key of the daemon's config."""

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
    def among(keywords: dict[str, Any]) -> "Options":
        return Options(**{each.name: keywords[each.name] for each in fields(Options) if each.name in keywords})

    def keywords(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Options)}

    def __post_init__(self) -> None:
        for name, choices in (CHOICES | {"events": ("checked", "listed")}).items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown_name_error(f"--{name.replace('_', '-')}", str(value), choices)
        if self.volume_unit is not None and not 0 <= _number(self.volume_unit) < math.inf:
            raise InputError(f"--volume-unit is a number of shares, such as 100 or 1e6, not {self.volume_unit!r}.")
        if self.regular_hours not in (True, False, None):
            raise InputError(f"regular_hours is true or false, not {self.regular_hours!r}.")
        feed_named(self.feed)
        minutes_in(self.interval)
        if self.exchange is not None:
            Calendar(self.exchange)
        for side in _pairs(self.dated_at, "--dated-at").values():
            if side not in ("start", "end"):
                raise unknown_name_error("--dated-at", side, ("start", "end"))
        for name in self.chosen_columns:
            if name not in COLUMNS:
                raise unknown_name_error("field in --columns", name, COLUMNS)
        for name in _pairs(self.zone, "--zone").values():
            try:
                ZoneInfo(name)
            except (KeyError, ValueError, OSError):
                raise unknown_name_error(
                    "--zone", name, ["America/New_York", "UTC", *sorted(available_timezones())]
                ) from None

    @property
    def chosen_columns(self) -> dict[str, str]:
        """The name, or the number from 1, of the column for each field that the user chose."""
        pairs = _pairs(self.columns, "--columns")
        if "" in pairs:
            raise InputError(f"Write --columns FIELD=NAME, such as close={pairs['']}.")
        return {name.lower().replace("-", "_").replace(" ", "_"): column for name, column in pairs.items()}

    def zone_of(self, symbol: str) -> ZoneInfo | None:
        name = _for_symbol(self.zone, "--zone", symbol) or _for_symbol(self.zone, "--zone", "")
        return ZoneInfo(name) if name else None

    def dated_at_of(self, symbol: str, by_name: bool = False) -> str | None:
        """With `by_name`, only what was said of this very symbol."""
        own = _for_symbol(self.dated_at, "--dated-at", symbol)
        return own if own or by_name else _for_symbol(self.dated_at, "--dated-at", "")


def _for_symbol(text: str | None, option: str, symbol: str) -> str | None:
    return {name.upper(): value for name, value in _pairs(text, option).items()}.get(symbol.upper())


def _pairs(text: str | None, option: str) -> dict[str, str]:
    """From `a=1,b=2`. A value that stands alone has the key ""."""
    if text is None:
        return {}
    if not isinstance(text, str):
        raise InputError(f"{option} takes text, as on the command line, not a {type(text).__name__}.")
    items = (item.rpartition("=") for item in text.split(","))
    return {key.strip(): value.strip() for key, _, value in items}


def _number(text: str) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        return math.nan
