"""The per-bar strategy of the histories. Dice choose the kind of each order, and the bar's prices set its levels.

The dice depend on the date alone, so a false price changes an order's level but not the roll of later days.
"""

import numpy as np

from strategies import buy, flatten, move_stops, per_bar, sell

KEEPER = 3  # The symbol in this column is only bought and sold at the open, whatever its prices are.


def restless(bars, dice: int = 0, gap: float = 0.02, room: float = 0.04, moves_until: int = 1000, silent: str = ""):
    """Rest orders `gap` away from the close, and keep stops `room` away.

    Stops are moved only before the row `moves_until`. Nothing is asked for on the `silent` rows, such as "9 13".
    """
    return per_bar(step, **signals(bars, dice, moves_until, silent), gap=gap, room=room)


def signals(bars, dice, moves_until, silent):
    """Return each symbol's rolls and traits. A symbol is known by its name's last digit, which a rename keeps."""
    columns = np.array([int(symbol[-1]) for symbol in bars.symbols])
    rolls = np.array([np.random.default_rng([dice, day.toordinal()]).random(KEEPER + 1) for day in bars.times.date])
    rows = np.arange(len(bars))[:, None]
    everywhere = np.ones(bars.close.shape)
    return {
        "roll": rolls[:, columns],
        "side": everywhere * np.where((columns + dice) % 3 == 0, -1, 1),
        "is_keeper": everywhere * (columns == KEEPER),
        "may_move": everywhere * (rows < moves_until),
        "is_silent": everywhere * np.isin(rows, [int(row) for row in silent.split()]),
        "longest": 4 + dice % 7,
    }


def step(bar, position, account):
    if bar.is_silent:
        return None
    if position and position.bars_held >= bar.longest:
        return flatten()
    if bar.is_keeper:
        return None if position else buy(shares=50)
    if bar.high > bar.low * 1.03:
        return react_to_wide_bar(bar)
    if position:
        return manage(bar, position)
    return seek_entry(bar)


def react_to_wide_bar(bar):
    """Move the stop, or else cancel or replace the resting order. Few true bars are wide, but most false ones are."""
    if bar.roll > 0.5 and bar.may_move:
        return move_stops(stop_loss_price=(bar.high if bar.side > 0 else bar.low) * (1 - bar.side * bar.room))
    return flatten()


def seek_entry(bar):
    better = bar.close * (1 - bar.side * bar.gap)
    breakout = (bar.high if bar.side > 0 else bar.low) * (1 + bar.side * bar.gap / 2)
    if bar.roll < 0.2:
        return enter(bar, better, better, None, 20)
    if bar.roll < 0.35:
        return enter(bar, breakout, None, breakout, 6)
    if bar.roll < 0.42:
        return enter(bar, breakout, breakout * (1 + bar.side * 0.005), breakout, 3)
    if bar.roll < 0.55:
        return enter(bar, bar.close, None, None, 1)
    if bar.roll < 0.62 and bar.may_move:
        return move_stops(stop_loss_price=better * (1 - bar.side * bar.room))


def manage(bar, position):
    worse = bar.close * (1 - bar.side * bar.gap)
    if bar.roll < 0.25 and bar.may_move:
        return move_stops(stop_loss_price=position.best_price * (1 - bar.side * bar.room))
    if bar.roll < 0.37:
        return flatten(stop_price=worse, good_for=20)
    if bar.roll < 0.47:
        return flatten(limit_price=bar.close * (1 + bar.side * bar.gap), good_for=4)
    if bar.roll < 0.57 and position.entries < 2:
        return enter(bar, worse, worse, None, 5)
    if bar.roll > 0.97:
        return flatten(at_close=True)


def enter(bar, price, limit, stop, bars):
    """Return an order on the symbol's own side, with stops around the `price` at which it should fill."""
    loss = price * (1 - bar.side * bar.room)
    profit = price * (1 + bar.side * min(2 * bar.room, 0.9))
    if bar.side > 0:
        return buy(
            weight=0.1,
            limit_price=limit,
            stop_price=stop,
            stop_loss_price=loss,
            take_profit_price=profit,
            good_for=bars,
        )
    return sell(
        weight=0.1, limit_price=limit, stop_price=stop, stop_loss_price=loss, take_profit_price=profit, good_for=bars
    )
