"""Taking an Alpaca account through whole days, and reading the orders that the fake holds."""

SCRIPTED = """
import numpy as np
from strategies import buy, flatten, move_stops, per_bar, sell
def scripted(bars):
    return per_bar(step, row=np.cumsum(np.ones_like(bars.close), axis=0) - 1, column=bars.traded.volume % 10)
def step(bar, position, account):
    return SCRIPT.get((int(bar.row), "ABC"[int(bar.column)]))
"""


def trade(world, rows):
    """Returns the fills, each with its row, after checking that Alpaca and the audit agree with the books."""
    with world.daemon():
        for row in rows:
            for _ in world.trading_day(row):
                assert world.wake() == {}
    assert {symbol: shares for symbol, shares in world.alpaca.positions.items() if shares} == world.holdings()
    assert not world.audit().faults and not world.titles("Orders not")
    assert (
        world.sql("SELECT * FROM fills f LEFT JOIN order_status o ON o.id = order_id WHERE o.filled IS NOT f.shares")
        == []
    )
    labels = [world.label(row) for row in range(len(world.bars))]
    fills = world.sql("SELECT time, shares, price, reason FROM fills ORDER BY id")
    return [(labels.index(time), *rest) for time, *rest in fills]


def terms(order):
    """Its side, shares, limit and stop."""
    stop = order["legs"][0] if "legs" in order else order
    return order["side"], order["qty"], order.get("limit_price"), stop.get("stop_price")


def resting(alpaca):
    return [terms(order) for order in alpaca.working()]
