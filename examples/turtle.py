"""The Turtle rules. Try: sinnbot backtest examples/turtle.py:turtle --gross-limit 2"""

from strategies import atr, buy, move_stops, per_bar, rolling_high, rolling_low


def turtle(bars, entry: int = 55, leave: int = 20, risk: float = 0.005):
    """Buy a breakout, add up to three units as it rises, and leave two ATRs under the last buy or at a new low."""
    return per_bar(
        step, top=rolling_high(bars.high, entry), floor=rolling_low(bars.low, leave), n=atr(bars, 20), risk=risk
    )


def step(bar, position, account):
    """Keep a stop order for the next unit. With four units, or once the low is the tighter exit, only move the stop."""
    price = position.last_fill_price + bar.n / 2 if position.shares else bar.top
    unit = min(bar.risk * price / bar.n, 1.0)  # the weight at which a move of one ATR costs `risk` of the equity
    if position.shares and (position.entries >= 4 or bar.floor > position.last_fill_price - 2 * bar.n):
        return move_stops(stop_loss_price=max(bar.floor, position.last_fill_price - 2 * bar.n))
    return buy(weight=unit, stop_price=price, stop_loss_price=max(price - 2 * bar.n, price / 2))
