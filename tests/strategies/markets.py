"""Markets whose symbols keep different hours, or come and go as members."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data.bars import Bars, Traded
from tests.markets import bars_of


def coin_and_stock(coin, stock, start="2024-01-01"):
    """A price for each of them on every day. The stock's weekends are dropped."""
    weekend = pd.date_range(start, periods=len(coin)).day_of_week >= 5
    return bars_of(start, "D", COIN=coin, STOCK=np.where(weekend, np.nan, stock))


def members_on(bars, **rows):
    """`members_on(bars, A=slice(5, None))`. A symbol that is not named is always a member."""
    membership = np.zeros(bars.close.shape, bool)
    for column, symbol in enumerate(bars.symbols):
        membership[rows.get(symbol, slice(None)), column] = True
    return replace(bars, membership=membership)


def with_outsider(bars, outsider):
    """With the one symbol of `outsider` added as a non-member, on the times of both."""
    histories = {"OUT": outsider.history(outsider.symbols[0])} | {name: bars.history(name) for name in bars.symbols}
    both = Bars.from_histories(histories)
    membership = bars.frame(bars.members).reindex(both.times, method="ffill", fill_value=False)
    return replace(both, membership=np.column_stack([np.zeros(len(both), bool), membership]))


def with_prices_times(bars, factor):
    return replace(bars, traded=Traded(*(values * factor for values in bars.traded[:5]), *bars.traded[5:]))
