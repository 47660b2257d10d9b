"""Time every command as a whole process, and every public Python call, with peak memory, at three sizes.

    python benchmarks/commands.py [--only TEXT]

Prices are generated. Machine code is cached, except in the row that says otherwise; fitted models never are.
Prints Markdown.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SINNBOT = str(Path(sys.executable).with_name("sinnbot"))
SIZES = {"1 symbol × 5,000 bars": 1, "30 × 5,000": 30, "300 × 5,000": 300}
MOMENTUM = f"{Path(__file__).resolve().parents[1] / 'examples/momentum.py'}:momentum"
COMMANDS = [
    "data show {}",
    "backtest rise-fall {}",
    "backtest MINE {}",
    "backtest neural {}",
    "signals rise-fall {}",
    "check MINE {} --seconds 2",
    "sweep crossover {} --grid fast=5:50:5 --grid slow=60:150:10",
    "compare {} --strategy rise-fall --strategy hold",
    "compare {}",
    "forecast {}",
    "trials",
    "paper init {}",
    "paper once",
    "paper status",
    "paper why S000",
    "paper audit",
    "paper backup",
    "paper replay rise-fall {} --start 2018-03-01 --db replay.db",
    "paper trades --db replay.db",
]
CALLS = [
    "data.load(folder)",
    "data.Bars.from_frames(frames)",
    "bot.backtest('rise-fall', bars)",
    "bot.backtest('rise-fall', bars).statistics",
    "bot.sweep('crossover', bars, grid={'fast': range(5, 55, 5), 'slow': range(60, 160, 10)})",
    "bot.compare(['rise-fall', 'hold'], bars).verdicts",
    "strategies.forecast(bars)",
]
TIME_A_CALL = """
import sys, time, bot, data, pandas, pathlib, strategies
def given(folder):
    paths = pathlib.Path(folder).iterdir() if "frames" in sys.argv[1] else ()
    frames = {path.stem: pandas.read_csv(path, index_col=0, parse_dates=True) for path in paths}
    return globals() | {"folder": folder, "frames": frames, "bars": data.load(folder)}
eval(sys.argv[1], given("../warm-up"))
names = given(sys.argv[2])
began = time.perf_counter()
eval(sys.argv[1], names)
print(time.perf_counter() - began)
"""
WRITE_PRICES = """
import sys, pathlib, numpy as np, pandas as pd
folder, count = pathlib.Path(sys.argv[1]), int(sys.argv[2])
folder.mkdir(parents=True)
rng = np.random.default_rng(count)
for j in range(count):
    close = 50 * np.exp(np.cumsum(rng.normal(0.0003, 0.015, 5000)))
    open_ = close * np.exp(rng.normal(0, 0.005, 5000))
    high, low = np.maximum(open_, close) * 1.01, np.minimum(open_, close) * 0.99
    bars = {"Open": open_, "High": high, "Low": low, "Close": close, "Volume": rng.integers(10**5, 10**7, 5000)}
    frame = pd.DataFrame(bars, pd.bdate_range("2000-01-03", periods=5000))
    frame.round(4).to_csv(folder / f"S{j:03}.csv", index_label="Date")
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


def run(command, folder):
    """Seconds, peak megabytes of the largest process, and what it printed."""
    home = folder.parent / "home"
    shutil.rmtree(home / "models", ignore_errors=True)
    with tempfile.TemporaryFile("w+") as printed:
        began = time.perf_counter()
        environment = os.environ | {"SINNBOT_HOME": str(home)}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        printed.seek(0)
        text = printed.read()
    if status:
        raise SystemExit(f"{command} failed:\n{text}")
    return seconds, usage.ru_maxrss / 1024, text


def command_cell(line, folder):
    command = [SINNBOT, *(MOMENTUM if word == "MINE" else word for word in line.format("prices").split())]
    seconds, megabytes, text = run(command, folder)
    assert "Compiling" not in text or folder.name == "rehearsal", line
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def call_cell(call, folder):
    _, megabytes, text = run([sys.executable, "-c", TIME_A_CALL, call, "prices"], folder)
    return f"{float(text.split()[-1]) * 1e3:,.1f} ms, {megabytes:,.0f} MB"


def start_up(folder):
    print("| Whole process | Seconds |\n|---|---|")
    print(f"| The first `sinnbot compare`, with compilation | {run([SINNBOT, 'compare'], folder)[0]:.1f} |")
    commands = {
        "`sinnbot --help`": [SINNBOT, "--help"],
        "`sinnbot backtest crossover` on one file": [SINNBOT, "backtest", "crossover", "prices/S000.csv"],
        "The same in backtesting.py": [sys.executable, "-c", BACKTESTING_PY],
    }
    rounds = [[run(command, folder)[0] for command in commands.values()] for _ in range(8)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {min(times):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="", help="only rows with this text; 'start' for the first table")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        folders = {f"{count}/prices": count for count in SIZES.values()} | {"rehearsal/prices": 1, "warm-up": 2}
        for folder, count in folders.items():
            subprocess.run([sys.executable, "-c", WRITE_PRICES, root / folder, str(count)], check=True)
        if only in "start":
            start_up(root / "rehearsal")
        for rows, cell in (COMMANDS, command_cell), (CALLS, call_cell):
            print(f"\n| | {' | '.join(SIZES)} |\n|---|---|---|---|")
            for row in (row for row in rows if only in row):
                cell(row, root / "rehearsal")
                cells = (cell(row, root / str(count)) for count in SIZES.values())
                print(f"| `{row.replace(' {}', '')}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
