"""Volume in shares. Orders are capped by it, so a count of anything else is converted or set aside."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data.columns import QUOTE_CURRENCIES, plain
from data.history import DAY, VOLUME, Floats, History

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
_SATURDAY = 2  # days since 1970-01-01, modulo 7
_MOST_TURNOVER = 1e12  # no coin has traded so much in a day
_MANY = 10_000  # a usual volume from here on is taken to count shares
_SAMPLE = 200  # the first bars with a volume, so that later ones cannot change the reading


class Unit(NamedTuple):
    shares: float | None  # in one unit of the column; NaN if it cannot be known, None for money
    why: str


def in_shares(symbol: str, history: History, unit: str | None) -> History:
    """`unit` is the user's word on how many shares one unit of the column is, 0 for none."""
    if unit is not None:
        return _scaled(history, float(unit) or np.nan)
    rows = (history.values[VOLUME] > 0).nonzero()[0][:_SAMPLE]
    if not len(rows):
        return history
    found = _named_unit(symbol, history) or _evident_unit(symbol, history, rows)
    if found is None:
        return history
    scaled = _scaled(history, 1 / history.close if found.shares is None else found.shares)
    message = f"{history.provenance.source}: {found.why}. --volume-unit says how many shares one unit is."
    return scaled.noting("volume", message)


def _named_unit(symbol: str, history: History) -> Unit | None:
    names = dict(history.provenance.columns)
    name = names.get("volume", "")
    words = name.lower().replace("_", " ")
    if "tick" in words or _FOREX.search(symbol.upper()):
        return Unit(np.nan, "the volume counts ticks or one broker's trades, not shares, so it is not used")
    unit = next((size for pattern, size in _UNITS.items() if re.search(pattern, words)), None)
    if QUOTE_CURRENCIES.search(name):
        if unit:
            return Unit(np.nan, f"{name} is money, not shares, so it is not used")
        return Unit(None, f"{name} is money, so it is divided by the close")
    if unit:
        return Unit(unit, f"{name} is multiplied by {unit:,.0f} to give shares")
    if plain(names.get("symbol", "")) == "tscode":
        return Unit(100.0, "the volume is taken to be in lots of 100, as Tushare writes it")
    if re.search(r"\blots?\b", words):
        return Unit(np.nan, "the volume is in lots, so it is not used")
    if name == "成交量":
        return Unit(1.0, "the volume is taken as shares, though some Chinese vendors count lots of 100")
    return None


def _evident_unit(symbol: str, history: History, rows: NDArray[np.intp]) -> Unit | None:
    usual, is_coin = float(np.sort(history.values[VOLUME][rows])[len(rows) // 2]), _COIN.search(symbol.upper())
    if usual >= _MANY and not is_coin:
        return None
    traded = history[rows]
    _, high, low, close, volume = traded.values[: VOLUME + 1]
    all_week = bool((traded.times.view(np.int64) // DAY % 7 == _SATURDAY).any())
    if is_coin and all_week and float(np.median(volume * close)) > _MOST_TURNOVER:
        return Unit(None, "the volume is too large to be coins, so it is taken for money and divided by the close")
    if usual >= _MANY:
        return None
    if np.mean(volume % 1 != 0) > 0.5:
        if plain(dict(traded.provenance.columns).get("date", "")) in ("gmttime", "localtime"):
            return Unit(1e6, "the volume is taken to be in millions, as Dukascopy writes it")
        if is_coin or all_week:
            return None  # coins trade in fractions
        return Unit(np.nan, "the volume has fractions, as if in millions or lots, so it is not used")
    if usual < 500 and len(traded) >= 20 and not traded.intraday and (high > low).all() and close[0] < 10_000:
        return Unit(1.0, f"a volume of about {usual:.0f} a bar is taken as shares, though it may be thousands or lots")
    return None


def _scaled(history: History, shares: float | Floats) -> History:
    values = history.values.copy()
    values[VOLUME] *= shares
    return history.with_rows(history.times, values)
