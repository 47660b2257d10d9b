"""A pairs trade. Try: sinnbot backtest examples/pairs.py:pairs --trade IBM,MSFT"""

import numpy as np

from strategies import buy, flatten, per_bar, rolling_std, sell, sma, strategy


@strategy(short=True)
def pairs(bars, days: int = 60, enter: float = 2.0):
    """When two stocks have drifted apart, sell the dearer and buy the cheaper, until they meet again."""
    first, second = bars.close.T
    spread = np.log(first / second)
    score = (spread - sma(spread, days)) / rolling_std(spread, days)
    return per_bar(step, dearness=np.column_stack([score, -score]), enter=enter)


def step(bar, position, account):
    """Sell the stock that is dear and buy the one that is cheap. Close each side once the spread crosses its mean."""
    if not position.shares:
        if abs(bar.dearness) > bar.enter:
            return sell(weight=0.5) if bar.dearness > 0 else buy(weight=0.5)
    elif bar.dearness * position.shares > 0:
        return flatten()
