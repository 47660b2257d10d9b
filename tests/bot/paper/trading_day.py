"""A world in which the daemon follows a simulated exchange through the day."""

from datetime import timedelta

import numpy as np
import pandas as pd

from bot.paper.clock import Clock
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from tests.bot.paper.world import World, worked
from tests.data.readers.vendors.exchange import new_york
from tests.data.readers.yahoo.fake_yahoo import ExchangeYahoo

SLIPPAGE = 5e-4


class ExchangeClock(Clock):
    def __init__(self, exchange):
        self.now, self.sleep = lambda: exchange.now, exchange.sleep


class TradingDay(World):
    """A daemon's world with tickers, in which the clock is the exchange's."""

    def __init__(self, folder, exchange, alpaca_data, feed, minutes, accounts, broker=None):
        self.exchange, self.minutes, self.alpaca_data, self.yahoo = (
            exchange,
            minutes,
            alpaca_data,
            ExchangeYahoo(exchange),
        )
        self.top = f'sources = {list(exchange.trades)}\nfeed = "{feed}"\ninterval = "{minutes}m"\n'
        self.top += "strategy_seconds = 600\n"  # compiling a step is slow on a busy machine
        super().__init__(folder, worked(A=[1]), self.top + accounts, broker)
        self.clock, self.session = ExchangeClock(exchange), self.yahoo.session

    def at(self, local_time):
        self.exchange.at(local_time)
        return self.wake()

    def times(self, first, last):
        """Move the clock to 40 seconds after each bar's end, and through the hour after each close."""
        first, last = new_york(first), new_york(last)
        for opens, closes in self.exchange.hours.to_numpy():
            for time in pd.date_range(opens, closes + timedelta(minutes=65), freq=f"{self.minutes}min"):
                if first <= time <= last:
                    self.exchange.now = time.to_pydatetime() + timedelta(seconds=40)
                    yield time.tz_convert("America/New_York").strftime("%m-%d %H:%M")

    def run(self, first, last):
        for _ in self.times(first, last):
            assert self.wake() == {}

    def archived(self):
        with Journal.visiting(self.log) as journal:
            return Archive(journal).bars

    def assert_no_fill_precedes_its_order(self):
        made = self.sql(
            """SELECT l.time, d.at FROM ledger l JOIN orders o ON o.id = l.order_id
            JOIN decisions d ON d.id = o.decision_id WHERE l.kind = 'fill'"""
        )
        assert made and all(f"{time}Z" > at for time, at in made)


def wealth(fills, truth):
    """Of 100,000 that traded these shares at the exchange's own opens."""
    total = 100_000.0
    for symbol, frame in truth.items():
        traded = {pd.Timestamp(time): shares for time, name, shares in fills if name == symbol}
        held = 0.0
        for bar in frame.itertuples():
            held *= bar.split
            shares = traded.get(bar.Index, 0.0)
            total += held * bar.dividend - shares * bar.open * (1 + np.sign(shares) * SLIPPAGE)
            held += shares
        total += held * frame["close"].iloc[-1]
    return total
