"""Convert a source's volume to shares, or set it aside. Orders are capped by the volume, so its unit matters."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from data.columns import QUOTE_CURRENCIES, plain
from data.history import VOLUME, Floats, History, Positions
from data.times import SATURDAY, weekdays

_UNITS = {
    r"billion|\bbn?\b": 1e9,
    r"million|\b(m|mm|mn|mln|mio|mil)\b|000[,' ]?000": 1e6,
    r"thousand|\b(k|tsd)\b|000": 1e3,
    r"crore": 1e7,
    r"lakh|\blacs?\b": 1e5,
    "万手": 1e6,
    "万": 1e4,
    r"手|hundred|\b(100|00)s?\b": 100.0,
}
_CURRENCY = "(USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|CNH|HKD|SGD|MXN|ZAR|TRY|PLN|XAU|XAG)"
_FOREX = re.compile(rf"(?<![A-Z]){_CURRENCY}[/_-]?{_CURRENCY}(?![A-Z]{{2}})")
_COIN = re.compile(r"BTC|XBT|ETH|.{2}USD[TC]?\b")
_MOST_TURNOVER = 1e12  # No coin has traded so much money in a day.
_MANY = 10_000  # A median volume of at least this is taken to count shares.
_SAMPLE = 200  # Only this many of the first bars with a volume are judged, so later bars cannot change the unit.


class VolumeUnit(NamedTuple):
    """What one unit of a column of volumes is, with the reason for the user."""

    shares: float | Floats  # The shares in one unit, for all bars or for each. It is NaN if that cannot be known.
    why: str


def with_volume_in_shares(symbol: str, history: History, stated_unit: str | None) -> History:
    """Return the history with its volume in shares, or with NaN for a volume that cannot be converted.

    `stated_unit` is the value of `--volume-unit`. Without it, the column's name or its values must show another unit.
    """
    if stated_unit is not None:
        return _scaled(history, float(stated_unit) or np.nan)
    rows = np.flatnonzero(history.values[VOLUME] > 0)[:_SAMPLE]
    unit = len(rows) and (_unit_from_names(symbol, history) or _unit_from_values(symbol, history, rows))
    if not unit:
        return history
    message = f"{history.provenance.source}: {unit.why}. --volume-unit says how many shares one unit is."
    return _scaled(history, unit.shares).noting("volume", message)


def _unit_from_names(symbol: str, history: History) -> VolumeUnit | None:
    """Return the unit that the symbol or the names of the columns show, or None if they show none."""
    names = dict(history.provenance.columns)
    name = names.get("volume", "")
    words = name.lower().replace("_", " ")
    if "tick" in words or _FOREX.search(symbol.upper()):
        return VolumeUnit(np.nan, "the volume counts ticks or one broker's trades, not shares, so it is not used")
    multiple = next((size for pattern, size in _UNITS.items() if re.search(pattern, words)), None)
    if QUOTE_CURRENCIES.search(name):
        if multiple:
            return VolumeUnit(np.nan, f"{name} is money, not shares, so it is not used")
        return VolumeUnit(1 / history.close, f"{name} is money, so it is divided by the close")
    if multiple:
        return VolumeUnit(multiple, f"{name} is multiplied by {multiple:,.0f} to give shares")
    if plain(names.get("symbol", "")) == "tscode":
        return VolumeUnit(100.0, "the volume is taken to be in lots of 100, as Tushare writes it")
    if re.search(r"\blots?\b", words):
        return VolumeUnit(np.nan, "the volume is in lots, so it is not used")
    if name == "成交量":
        return VolumeUnit(1.0, "the volume is taken as shares, though some Chinese vendors count lots of 100")
    return None


def _unit_from_values(symbol: str, history: History, rows: Positions) -> VolumeUnit | None:
    """Return the unit that the volumes on these `rows` show, or None if they can well be shares or coins."""
    _, high, low, close, volume, _, _ = history.values[:, rows]
    median = np.sort(volume)[len(rows) // 2]
    is_coin = _COIN.search(symbol.upper())
    trades_all_week = SATURDAY in weekdays(history.times[rows])
    if is_coin and trades_all_week and np.median(volume * close) > _MOST_TURNOVER:
        why = "the volume is too large to be coins, so it is taken for money and divided by the close"
        return VolumeUnit(1 / history.close, why)
    if median >= _MANY:
        return None
    if np.mean(volume % 1 != 0) > 0.5:
        if plain(dict(history.provenance.columns).get("date", "")) in ("gmttime", "localtime"):
            return VolumeUnit(1e6, "the volume is taken to be in millions, as Dukascopy writes it")
        if not (is_coin or trades_all_week):  # Coins do trade in fractions.
            return VolumeUnit(np.nan, "the volume has fractions, as if in millions or lots, so it is not used")
    elif median < 500 and len(rows) >= 20 and not history.intraday and (high > low).all() and close[0] < 10_000:
        why = f"a volume of about {median:.0f} a bar is taken as shares, though it may be thousands or lots"
        return VolumeUnit(1.0, why)
    return None


def _scaled(history: History, shares: float | Floats) -> History:
    """Return a copy of the history with each volume multiplied by `shares`."""
    values = history.values.copy()
    values[VOLUME] *= shares
    return replace(history, values=values)
