"""This module tries a step function on past bars, to learn in advance whether a broker can do what it asks."""

from bot.engine.exits import exits_of
from bot.paper.books import Books
from bot.paper.brokers.interface import Broker
from bot.paper.settings import Settings
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan

REHEARSED_BARS = 500


def rehearse(settings: Settings, broker: Broker, bars: Bars, plan: Plan) -> None:
    """Backtest the plan on the last 500 bars, and raise InputError at the first order that the broker cannot take."""
    books = Books(settings.strategy, settings, bars, None)
    for row in range(max(len(bars) - REHEARSED_BARS, 0), len(bars)):
        books.account.trade(plan, row, row + 1)
        if not (orders := books.orders(row, None)):
            continue
        held = books.holdings()
        exits = exits_of(books.account.state(row), settings.rules)
        for order in orders:
            if why := broker.objection(order, held[order.symbol], exits.get(order.symbol)):
                raise InputError(
                    f"{why} In a backtest, {settings.strategy.name} asks for that in {order.symbol} on "
                    f"{bars.label(row)}. Change it, or use the built-in broker."
                )
