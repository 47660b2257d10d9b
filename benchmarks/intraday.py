"""What a tick of the daemon costs on 5-minute bars from a simulated Alpaca, on its first day and after a year.

python benchmarks/intraday.py [--quick] [--replay FOLDER]

The year passes as downtime: the log gets all its bars and closes, but only the timed ticks make decisions.
`--replay` instead checks the opening-range breakout's replay against its backtest, on 5-minute files in UTC.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

sys.path.append(str(Path(__file__).parents[1]))

import bot
import data
from bot.paper.replay import replay
from bot.paper.settings import Settings
from data.feeds import FEEDS
from data.history import History
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store
from tests.bot.paper.trading_day import TradingDay
from tests.data.readers.alpaca.fake_market_data import FakeMarketData
from tests.data.readers.vendors.exchange import Exchange

RISE_FALL = '[accounts.main]\nstrategy = "rise-fall"\n'
NEURAL = '[accounts.neural]\nstrategy = "neural"\n'
BREAKOUT = f"{Path(__file__).parents[1]}/examples/opening_range.py:breakout"
FIRST_DAY = "2024-01-16"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--replay", type=Path, metavar="FOLDER", help="compare a replay with a backtest instead")
    given = parser.parse_args()
    if given.replay:
        compare_replays(given.replay, 1 if given.quick else None)
        return
    symbols, last_day, until = (5, "2024-01-23", "10:30") if given.quick else (100, "2025-01-16", "12:00")
    names = [f"S{n}" for n in range(symbols)]
    exchange = Exchange(names, "2024-01-02", last_day, dividends={(name, "2024-01-08"): 0.3 for name in names})
    print(f"{symbols} symbols, with `rise-fall` and `neural`:\n")
    print("| | Rows held | CPU seconds a tick | Log a tick, kB | Memory, MB |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SINNBOT_HOME", folder)
        with FakeMarketData(exchange, patch) as alpaca:
            world = TradingDay(Path(folder), exchange, alpaca, "alpaca-iex", 5, RISE_FALL + NEURAL)
            for name, day in ("The first day", FIRST_DAY), ("The last day", last_day):
                fill_store(exchange, day)
                print(f"| {name} | {ticks(world, day, until)} |", flush=True)


def compare_replays(folder, months):
    """A month at a time, because the example works through all its bars on every tick."""
    everything = data.load(folder, zone="UTC", regular_hours=True)
    periods, sessions, fills = everything.local_times.to_period("M"), 0, 0
    for month in periods.unique()[:months]:
        bars = everything.rows(np.flatnonzero(periods == month))
        with tempfile.TemporaryDirectory() as scratch:
            replayed, backtest = (
                replay(Settings(BREAKOUT), bars, Path(scratch, "replay.db")),
                bot.backtest(BREAKOUT, bars),
            )
        assert (replayed.cents == backtest.cents).all(), month
        pd.testing.assert_frame_equal(replayed.fills, backtest.fills)
        sessions, fills = sessions + bars.local_times.normalize().nunique(), fills + len(backtest.fills)
    print(f"{sessions:,} sessions and {fills:,} fills: every fill, and the equity on every bar, equal the backtest's.")


def fill_store(exchange, day):
    """With the bars before that day, which would take minutes to send."""
    store = Store(FEEDS["alpaca-iex"], 5)
    for symbol in exchange.trades:
        frame = exchange.truth(symbol, 5, until=day)
        bars = store.empty(symbol, "USD").adding(History(frame.index.to_numpy(), frame.to_numpy().T), exchange.now)
        with store.locked(symbol):
            store.write(replace(bars, listing=Listing("EQUITY", "America/New_York", "XNYS", None)))


def ticks(world, day, until):
    """Each is a whole wake-up with its requests, commits and alerts, less the time that the simulation takes.

    The median is of those on which both accounts decide. On the others one waits for an order, which is quicker.
    """
    seconds, memory, decided = [], [], []
    with world.daemon() as service:
        world.run(f"{day} 09:35", f"{day} 09:45")
        size = log_size(world)
        for _ in world.times(f"{day} 09:50", f"{day} {until}"):
            began = time.process_time() - world.alpaca_data.seconds
            problems = world.wake()
            seconds.append(time.process_time() - world.alpaca_data.seconds - began)
            memory.append(megabytes())
            assert not problems, problems
            decided.append(world.sql("SELECT count(*) FROM decisions")[0][0])
        rows = len(service.tick.archive.bars)
    growth = (log_size(world) - size) / len(seconds) / 1000
    deciding = [
        each for each, before, after in zip(seconds[1:], decided, decided[1:], strict=False) if after - before == 2
    ]
    timing = f"{statistics.median(deciding):.3f} (at most {max(seconds):.2f})"
    return f"{rows:,} | {timing} | {growth:.0f} | {memory[0]:,.0f} to {memory[-1]:,.0f}"


def log_size(world):
    return world.sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]


def megabytes():
    """Resident now, on Linux. It includes the simulation's own prices."""
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6 if statm.exists() else float("nan")


if __name__ == "__main__":
    main()
