"""Time every command as a whole process, and every public Python call, with peak memory, at three sizes.

    python benchmarks/commands.py [--only TEXT] [--cpu]

Prices are generated, and every fourth symbol lists late. Machine code is cached, except where a figure says otherwise;
fitted models and loaded files are not, but `data.load` is timed on its second call. Prints Markdown.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SINNBOT = str(Path(sys.executable).with_name("sinnbot"))
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SIZES = {"1 symbol × 5,000 bars": 1, "30 × 5,000": 30, "300 × 5,000": 300}
COMMANDS = [
    "data show ./prices",
    "backtest rise-fall ./prices",
    "backtest rise-fall ./prices --json",
    "backtest rise-fall ./prices --fills f.csv --trades t.csv --ledger l.csv",
    "backtest rise-fall ./prices --out r.html",
    "backtest momentum.py:momentum ./prices",
    "backtest rsi2.py:rsi2 ./prices",
    "backtest neural ./prices",
    "signals rise-fall ./prices",
    "check momentum.py:momentum ./prices --seconds 0",
    "sweep crossover ./prices --grid fast=5:50:5 --grid slow=60:150:10",
    "compare ./prices --strategy rise-fall --strategy hold",
    "compare ./prices",
    "forecast ./prices",
    "train ./prices --end 2003 --out n.npz",
    "trials",
    "paper init ./prices",
    "paper once",
    "paper status",
    "paper why S000",
    "paper audit",
    "paper backup",
    "paper replay rise-fall ./prices --start 2018-12-01 --db replay.db",
    "paper trades --db replay.db",
]
CALLS = [
    "data.load(folder)",
    "data.Bars.from_frames(frames)",
    "bot.backtest('rise-fall', bars)",
    "bot.backtest('rise-fall', bars).statistics",
    "bot.backtest('rise-fall', bars).trades",
    "bot.backtest('rise-fall', bars).plot()",
    "bot.sweep('crossover', bars, grid={'fast': range(5, 55, 5), 'slow': range(60, 160, 10)})",
    "bot.compare(['rise-fall', 'hold'], bars).verdicts",
    "bot.compare(['rise-fall', 'hold'], bars).table",
    "strategies.forecast(bars)",
    "bot.score(strategies.forecast, bars)",
]
TIME_A_CALL = """
import os, sys, time, bot, data.loading.cache, pandas, pathlib, strategies
def given(folder):
    paths = pathlib.Path(folder).iterdir() if "frames" in sys.argv[1] else ()
    frames = {path.stem: pandas.read_csv(path, index_col=0, parse_dates=True) for path in paths}
    return globals() | {"folder": folder, "frames": frames, "bars": data.load(folder)}
def clocks():
    return time.perf_counter(), time.process_time() + sum(os.times()[2:4])
eval(sys.argv[1], given("../warm-up"))
names = given("./prices")
data.loading.cache.wait()  # or the call would share the cores with the writing of that load
began = clocks()
eval(sys.argv[1], names)
print(*(end - start for start, end in zip(began, clocks())))
"""
WRITE_PRICES = """
import sys, pathlib, numpy as np, pandas as pd
folder, count = pathlib.Path(sys.argv[1]), int(sys.argv[2])
folder.mkdir(parents=True)
rng = np.random.default_rng(count)
days = pd.bdate_range("2000-01-03", periods=5000)
for j in range(count):
    close = 50 * np.exp(np.cumsum(rng.normal(0.0003, 0.015, 5000)))
    open_ = close * np.exp(rng.normal(0, 0.005, 5000))
    high, low = np.maximum(open_, close) * 1.01, np.minimum(open_, close) * 0.99
    bars = {"Open": open_, "High": high, "Low": low, "Close": close, "Volume": rng.integers(10**5, 10**7, 5000)}
    first = rng.integers(4500) if j % 4 == 3 else 0
    pd.DataFrame(bars, days)[first:].round(4).to_csv(folder / f"S{j:03}.csv", index_label="Date")
"""
BACKTESTING_PY = """
import backtesting, pandas
class Crossover(backtesting.Strategy):
    def init(self):
        close = pandas.Series(self.data.Close)
        self.inside = self.I(lambda: close.rolling(10).mean() > close.rolling(30).mean())
    def next(self):
        if self.inside[-1] != bool(self.position):
            self.buy() if self.inside[-1] else self.position.close()
prices = pandas.read_csv("prices/S000.csv", index_col=0, parse_dates=True)
print(backtesting.Backtest(prices, Crossover, cash=100_000, commission=0.0005).run())
"""


class Measured(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the peak of the largest process
    printed: str


def run(command, folder):
    home = folder.parent / "home"
    for cache in "models", "loaded":
        shutil.rmtree(home / cache, ignore_errors=True)
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        environment = os.environ | {"SINNBOT_HOME": str(home)}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        printed = output.read()
    if status:
        raise SystemExit(f"{command} failed:\n{printed}")
    return Measured(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def command_cell(line, folder, clock):
    if line.startswith("train") and len(list(folder.glob("prices/*"))) < 30:  # it needs a wide market
        return "-"
    measured = run([SINNBOT, *line.split()], folder)
    remark = ", with compilation" if "Compiling" in measured.printed else ""
    return f"{getattr(measured, clock):.2f} s, {measured.megabytes:,.0f} MB{remark}"


def call_cell(call, folder, clock):
    measured = run([sys.executable, "-c", TIME_A_CALL, call], folder)
    wall, cpu = map(float, measured.printed.split()[-2:])
    return f"{getattr(measured._replace(wall=wall, cpu=cpu), clock) * 1e3:,.1f} ms, {measured.megabytes:,.0f} MB"


def start_up(folder, clock):
    print("| Whole process | Seconds |\n|---|---|")
    first = run([SINNBOT, "compare"], folder)
    print(f"| The first `sinnbot compare`, with compilation | {getattr(first, clock):.1f} |")
    commands = {
        "`sinnbot --help`": [SINNBOT, "--help"],
        "`sinnbot backtest crossover` on one file": [SINNBOT, "backtest", "crossover", "./prices/S000.csv"],
    }
    if importlib.util.find_spec("backtesting"):
        commands["The same in backtesting.py"] = [sys.executable, "-c", BACKTESTING_PY]
    rounds = [[getattr(run(command, folder), clock) for command in commands.values()] for _ in range(5)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {min(times):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="only rows with this text; 'start' for the first table")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    arguments = parser.parse_args()
    only, clock = arguments.only, "cpu" if arguments.cpu else "wall"
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = {f"{count}/prices": count for count in SIZES.values()} | {"rehearsal/prices": 3, "warm-up": 2}
        for folder, count in folders.items():
            subprocess.run([sys.executable, "-c", WRITE_PRICES, root / folder, str(count)], check=True)
            for example in "momentum.py", "rsi2.py":
                shutil.copy(EXAMPLES / example, (root / folder).parent)
        if only in "start":
            start_up(root / "rehearsal", clock)
        print(f"\n| Command | {' | '.join(SIZES)} |\n|---|---|---|---|")
        for line in (line for line in COMMANDS if only in line):
            command_cell(line, root / "rehearsal", clock)
            cells = (command_cell(line, root / str(count), clock) for count in SIZES.values())
            print(f"| `{line.replace(' ./prices', '')}` | {' | '.join(cells)} |", flush=True)
        print(f"\n| Call | {' | '.join(SIZES)} |\n|---|---|---|---|")
        for call in (call for call in CALLS if only in call):
            cells = (call_cell(call, root / str(count), clock) for count in SIZES.values())
            print(f"| `{call}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
