"""How long the daemon's evening and a replay take, on generated prices.

python benchmarks/daemon.py [--quick]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from datetime import date
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))

from bot.engine.result import simulate
from bot.engine.rules import Rules
from bot.paper.replay import replay
from bot.paper.settings import Settings
from data.sources import Loaded
from tests.bot.paper.world import World, lively

ONE = '[accounts.main]\nstrategy = "rise-fall"\n'
# A small network keeps the first fit, which is not timed, short.
NEURAL = '[accounts.neural]\nstrategy = "neural"\nset = { members = 1, layers = "4" }\n'
THREE = f'{ONE}{NEURAL}[accounts.hold]\nstrategy = "hold"\n'
WARM_UP = 400


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    quick = parser.parse_args().quick
    symbols, rows, ticks, years = (20, 500, 12, 0.2) if quick else (500, 6000, 60, 10)
    print("| Task | Seconds | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, size = Path(name), f"{symbols} symbols × {rows:,} bars"
        bars = lively(0, rows, symbols, splits=0.0002, dividends=0.016, first=date(2000, 1, 3))
        one = evenings(World(folder / "one", bars, ONE), ticks)
        row(f"Tick, {size}, `rise-fall`, first {ticks // 4}", statistics.median(one[: ticks // 4]), 1)
        row(f"The same, last {ticks // 4} of {ticks}", statistics.median(one[-ticks // 4 :]), 1)
        three = evenings(World(folder / "three", bars, THREE), 5)
        row(f"Tick, {size}, a small `neural`, `rise-fall` and `hold`", statistics.median(three), 1)
        bars = lively(1, WARM_UP + int(252 * years), 30, splits=0.0002, dividends=0.016, first=date(2000, 1, 3))
        for strategy, target in ("rise-fall", 30), ("neural", 60):
            row(f"Replay, {years} years of 30 symbols, `{strategy}`", replayed(strategy, bars, folder), target)


def evenings(world, count):
    """The time of each wake-up but the first, with commits and alerts. The download is replaced by prices in memory."""
    histories, seconds = {symbol: world.bars.history(symbol) for symbol in world.bars.symbols}, []
    with mock.patch("bot.paper.feed.fetcher.load_histories") as download, world.daemon():
        for day in range(len(world.bars) - count - 1, len(world.bars)):
            download.return_value = Loaded({name: each[: day + 1] for name, each in histories.items()}, {})
            world.write("changed", "")
            world.after_close(day)
            began = time.perf_counter()
            problems = world.wake()
            seconds.append(time.perf_counter() - began)
            assert not problems and world.status()["accounts"]["main"]["time"] == world.label(day), problems
    return seconds[1:]


def replayed(strategy, bars, folder):
    """With the kernels compiled, and no model in the cache."""
    settings = Settings(strategy)
    expected = simulate(settings.strategy, bars, Rules(), WARM_UP)
    with mock.patch.dict(os.environ, SINNBOT_HOME=str(folder / "home")):
        began = time.perf_counter()
        result = replay(settings, bars, folder / f"{strategy}.db", WARM_UP)
        seconds = time.perf_counter() - began
    assert (result.cents == expected.cents).all()
    return seconds


def row(task, seconds, target):
    print(f"| {task} | {seconds:.2f} | under {target} |", flush=True)


if __name__ == "__main__":
    main()
