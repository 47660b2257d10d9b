"""Decide whether a table's prices are as traded, or already allow for its splits and dividends."""

from collections.abc import Mapping

import numpy as np

from data.columns import plain
from data.history import CLOSE, DIVIDEND, SPLIT, Adjustment, Floats
from data.quality.reconciler import NEAR, is_about, is_large
from sinnbot_runtime.errors import InputError

# Our own form, Alpha Vantage, Tiingo and Quandl print event columns of these names beside as-traded prices.
_AS_TRADED = {"dividend", "dividendamount", "divcash", "exdividend"}
_AS_TRADED |= {"split", "splitcoefficient", "splitfactor", "splitratio"}
_YFINANCE = {"dividends", "stocksplits"}


def adjustment_of(
    values: Floats, names: Mapping[str, str], has_adjusted_close: bool, prices: str | None, source: str
) -> Adjustment:
    """Say what a table's prices mean, from its columns and from whether the close falls at its splits.

    `names` has the source's name for each field, and `prices` is the value of `--prices`, if the user gave one.
    A table that leaves it in doubt is refused.
    """
    events = {plain(names[field]) for field in ("dividend", "split") if field in names}
    if prices == "as-traded":
        return Adjustment.AS_TRADED
    if has_adjusted_close:
        if prices == "adjusted" or names["close"] == names["adj_close"]:
            return Adjustment.SCALED
        traded = len(events & _AS_TRADED) == 2 and _falls_at_splits(values) is not False
        return Adjustment.AS_TRADED if traded else Adjustment.IMPLIED
    if prices == "adjusted" or events == _YFINANCE:
        return Adjustment.ADJUSTED
    if not events:
        return Adjustment.PLAIN
    if events <= _AS_TRADED or (falls := _falls_at_splits(values)):
        return Adjustment.AS_TRADED
    if not values[DIVIDEND].any() and (falls is False or (values[SPLIT] == 1).all()):
        return Adjustment.ADJUSTED
    raise InputError(
        f"{source} lists dividends or splits, but does not show whether its prices already allow for them. "
        "Pass --prices as-traded or --prices adjusted."
    )


def _falls_at_splits(values: Floats) -> bool | None:
    """Whether the close falls by the split's ratio at or near most splits, which shows that prices are as traded.

    Return None if no split is large enough to tell.
    """
    close = values[CLOSE]
    steps = np.append(1, close[:-1] / close[1:])
    shown = []
    for row in np.flatnonzero(values[SPLIT] != 1):
        ratio = values[SPLIT, row]
        if row and is_large(ratio):
            is_shown_nearby = any(is_about(step, ratio) for step in steps[max(row - NEAR, 0) : row + NEAR + 1])
            shown.append(is_shown_nearby or np.log(steps[row]) / np.log(ratio) > 0.5)
    return bool(np.mean(shown) >= 0.5) if shown else None
