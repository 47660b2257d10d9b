"""How long the daemon's evening, a replay, and a `paper once` with nothing new take.

python benchmarks/daemon.py [--quick] [--only PART] [--files FOLDER]

Prices are generated, unless `--files` names a folder of daily bars for the part `once`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from bot.engine.result import simulate
from bot.engine.rules import Rules
from bot.paper.replay import replay
from bot.paper.settings import Settings
from data.history import FIELDS
from data.loading.histories import Loaded
from data.readers.vendors.listing import Listing
from data.readers.vendors.store import Store
from sinnbot_runtime.folders import cache_folder
from tests.bot.paper.world import World, lively
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo

ONE = '[accounts.main]\nstrategy = "rise-fall"\n'
TWO = f'{ONE}[accounts.hold]\nstrategy = "hold"\n'
# A small network keeps the first fit, which is not timed, short.
THREE = f'{TWO}[accounts.neural]\nstrategy = "neural"\nset = {{ members = 1, layers = "4" }}\n'
WARM_UP = 400
# `sinnbot paper once` at a given time. It reports its own peak memory, which its parent's would otherwise hide.
ONCE = """
import atexit, datetime, pathlib, sys
import bot.cli, bot.paper.clock
now = datetime.datetime.fromisoformat(sys.argv.pop())
bot.paper.clock.Clock.now = lambda self: now
sys.modules["yfinance"] = None  # so that nothing can be asked of Yahoo
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
bot.cli.main()
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {part.__name__: part for part in (ticks, replays, once)}
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--only", choices=parts, help="one part")
    parser.add_argument("--files", type=Path, help="a folder, of which `once` takes the first 2,000 files")
    given = parser.parse_args()
    print("| Task | Seconds | CPU seconds | MB |\n|---|---:|---:|---:|")
    for name in [given.only] if given.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), given)


def ticks(folder, given):
    symbols, rows, count = (20, 500, 12) if given.quick else (500, 6000, 60)
    bars, size = market(0, rows, symbols), f"{symbols} symbols × {rows:,} bars"
    one = evenings(World(folder / "one", bars, ONE), count)
    row(f"Tick, {size}, `rise-fall`, first {count // 4}", one[: count // 4])
    row(f"The same, last {count // 4} of {count}", one[-count // 4 :])
    row(f"Tick, {size}, a small `neural`, `rise-fall` and `hold`", evenings(World(folder / "three", bars, THREE), 5))


def evenings(world, count):
    """The time of each wake-up but the first, with commits and alerts. The download is replaced by prices in memory."""
    histories, times = {symbol: world.bars.history(symbol) for symbol in world.bars.symbols}, []
    with mock.patch("bot.paper.feed.fetcher.load_histories") as download, world.daemon():
        for day in range(len(world.bars) - count - 1, len(world.bars)):
            download.return_value = Loaded({name: each[: day + 1] for name, each in histories.items()}, {})
            world.write("changed", "")
            world.after_close(day)
            began = clocks()
            problems = world.wake()
            times.append(clocks() - began)
            assert not problems and world.status()["accounts"]["main"]["time"] == world.label(day), problems
    return times[1:]


def replays(folder, given):
    """With the kernels compiled, and no model in the cache."""
    years = 0.2 if given.quick else 10
    bars = market(1, WARM_UP + int(252 * years), 30)
    for strategy in "rise-fall", "neural":
        settings = Settings(strategy)
        expected = simulate(settings.strategy, bars, Rules(), WARM_UP)
        with mock.patch.dict(os.environ, SINNBOT_HOME=str(folder / "home")):
            began = clocks()
            result = replay(settings, bars, folder / f"{strategy}.db", WARM_UP)
            row(f"Replay, {years} years of 30 symbols, `{strategy}`", [clocks() - began])
        assert (result.cents == expected.cents).all()


def once(folder, given):
    """Whole processes, with the accounts `rise-fall` and `hold`. Half of the bars are missing, as in a real market."""
    symbols, rows = (20, 500) if given.quick else (2000, 6000)
    histories, end = ragged(market(2, rows, symbols))
    world = World(folder / "files", end, f'page = "status.html"\n{TWO}')
    if given.files:
        for path in sorted(given.files.iterdir())[:symbols]:
            (world.prices / path.name).write_bytes(path.read_bytes())
    else:
        for symbol, history in histories.items():
            frame = pd.DataFrame(history.values.T, history.times, FIELDS)
            frame.to_csv(world.prices / f"{symbol}.csv", index_label="date", float_format="%.8g")
        world.after_close(0)
    row(f"`paper once`, {symbols:,} files: the first", [run_once(world)])
    row("With nothing new", [run_once(world) for _ in range(5)])
    changed = max(world.prices.iterdir(), key=lambda path: path.stat().st_size)
    changed.write_bytes(changed.read_bytes())
    row("After one file was written again", [run_once(world)])

    world = World(folder / "tickers", end, f'sources = {json.dumps(list(histories))}\npage = "status.html"\n{TWO}')
    world.after_close(0)
    home = folder / "home"
    home.mkdir()
    (home / "compiled").symlink_to(cache_folder() / "compiled")
    with mock.patch.dict(os.environ, SINNBOT_HOME=str(home)):
        fill_store(histories, world.clock.now())
        world.session = FakeYahoo().session  # which says that it no longer knows those that have died
        world.wake()
        run_once(world)
        row(f"`paper once`, {symbols:,} tickers, with nothing new", [run_once(world) for _ in range(5)])


def ragged(bars):
    """The histories of symbols that list at any time, and of which one in twenty dies; and the last row."""
    rng, histories = np.random.default_rng(0), {}
    for j, symbol in enumerate(bars.symbols):
        first = int(rng.integers(len(bars) - 200)) if j else 0
        end = int(rng.integers(first + 50, len(bars) - 100)) if j % 20 == 19 else len(bars)
        histories[symbol] = bars.history(symbol)[first:end]
    return histories, bars.rows(slice(-1, None))


def fill_store(histories, now):
    """With the bars that Yahoo would take minutes to send."""
    store, listing = Store(), Listing("EQUITY", "America/New_York", "XNYS", None)
    for symbol, history in histories.items():
        with store.locked(symbol):
            store.write(replace(store.empty(symbol, "USD").adding(history, now), listing=listing))


def run_once(world):
    """Its seconds, its CPU seconds and its peak memory."""
    command = [sys.executable, "-c", ONCE, "paper", "once", "--config", world.config_file, str(world.clock.now())]
    began, before = time.perf_counter(), os.times()
    ran = subprocess.run(command, capture_output=True, text=True)
    wall, after = time.perf_counter() - began, os.times()
    assert ran.returncode == 0, ran.stderr
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, cpu, int(ran.stdout.split()[-1]) * 1024 / 1e6


def market(seed, rows, symbols):
    return lively(seed, rows, symbols, splits=0.0002, dividends=0.016, first=date(2000, 1, 3))


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def row(task, runs):
    """The median of each figure."""
    wall, cpu, *memory = map(statistics.median, zip(*runs, strict=True))
    print(f"| {task} | {wall:.2f} | {cpu:.2f} | {f'{memory[0]:,.0f}' if memory else ''} |", flush=True)


if __name__ == "__main__":
    main()
