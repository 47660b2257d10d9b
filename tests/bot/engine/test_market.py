"""What the engine makes of the bars."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bot.engine.inputs.market import market_of
from bot.engine.kernel.codes import Kind
from tests.markets import bars_of


def test_a_symbol_is_listed_again_before_its_split_and_its_dividend():
    rng, rows, fields = np.random.default_rng(0), 160, {}
    for name, away in ("A", slice(0)), ("B", slice(45, 110)), ("C", slice(60, 63)):
        close = 100 * np.exp(np.cumsum(rng.normal(0, 0.02, rows)))
        volume = np.where((np.arange(rows) // 25 == 3) | (rng.random(rows) < 0.1), 0, 1e4)
        close[away] = np.nan
        split, dividend = np.where(np.isin(range(rows), [40, 110]), 2.0, 1), np.where(np.arange(rows) == 110, 0.3, 0)
        fields[name] = {"close": close, "volume": volume, "split": split, "dividend": dividend}
    bars = bars_of(**fields)
    events = market_of(bars).events[:-1]
    assert events[events["symbol"] == 1][["row", "kind"]].tolist() == [
        (40, Kind.SPLIT),
        (74, Kind.DELISTING),
        (110, Kind.RELISTING),
        (110, Kind.SPLIT),
        (110, Kind.DIVIDEND),
    ]


def test_the_same_prices_on_other_days_are_another_market():
    close = np.r_[100.0, np.full(40, np.nan)]
    daily = bars_of(A={"close": close}, B={"close": np.full(41, 100.0)})
    hourly = replace(daily, times=pd.date_range("2024-01-02", periods=41, freq="h"))
    assert (len(market_of(daily).events), len(market_of(hourly).events)) == (2, 1)
