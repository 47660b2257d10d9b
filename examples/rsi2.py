"""Connors' RSI(2). Try: sinnbot backtest examples/rsi2.py:rsi2 --max-positions 5"""

from strategies import buy, flatten, per_bar, rsi, sma


def rsi2(bars, oversold: float = 10, dip: float = 0.01, days: int = 5):
    """In an uptrend, bid under the close of a stock that just fell hard. Leave on strength, or after some days."""
    close = bars.close
    return per_bar(
        step, rsi=rsi(close, 2), trend=sma(close, 200), average=sma(close, 5), oversold=oversold, dip=dip, days=days
    )


def step(bar, position, account):
    """Place a limit order under an oversold close. Sell above the 5-bar average, or after holding for `days` bars."""
    if not position.shares:
        if bar.close > bar.trend and bar.rsi < bar.oversold:
            return buy(weight=0.2, limit_price=bar.close * (1 - bar.dip), priority=-bar.rsi)
    elif bar.close > bar.average or position.bars_held >= bar.days:
        return flatten()
