"""The network's record on real prices, with default settings: the tables of docs/forecasts.md.

    python benchmarks/forecasts.py MARKET_FOLDER [members] [trading] [others]

The folder holds sp500/prices, sp500/members.csv, stocks, etfs and random. Settings were chosen on the
years up to 2017, and the later ones had been looked at. Nothing after 2024-03-08 is used.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("SINNBOT_HOME", f"{tempfile.gettempdir()}/sinnbot-benchmarks")

import numpy as np
import pandas as pd

import bot
import data
from bot.research.forecast import baselines
from bot.research.forecast.skill import Skill

MARKET = Path(sys.argv[1])
END = "2024-03-08"
SPANS = {"2008 to 2017": ("2008-01-01", "2017-12-31"), "2018 on": ("2018-01-01", END)}
BORROW_FEE = 0.005


@functools.cache
def index():
    """Return the S&P 500's prices, with its members on each day."""
    return data.load(MARKET / "sp500/prices", members=MARKET / "sp500/members.csv")


def skill_from(bars, start, **parameters):
    return Skill.of(bars, parameters, bars.row_from(start))


def scores(skill):
    """Return one column of the table of scores: each row's heading and its formatted value."""
    cells = skill.scores
    record = baselines.record(skill)
    centre = record["centre"]
    pinball = {name: each["pinball"] for name, each in record["spread"].items()}
    return {
        "Rank correlation": f"{cells['rank_correlation'] or np.nan:.4f}",
        "R²": f"{cells['r2']:.3%}",
        **{f"R² of {name}": f"{centre[name]['r2']:.2%}" for name in ("no model", "ridge", "mean return")},
        "Pinball loss against GJR-GARCH-t": f"{pinball['network'] / pinball['GJR-GARCH-t'] - 1:.2%}",
        "90% range held": f"{cells['coverage']:.1%}",
    }


def members(start, end):
    return scores(skill_from(index().until(end), start))


def trading(start, end):
    """Return one column of the table of backtests: each strategy's Sharpe ratio, yearly return and drawdown."""

    def run(name, **rules):
        return bot.backtest(name, index(), start=start, end=end, **{"borrow_fee": BORROW_FEE} | rules)

    def described(result):
        summary = result.summary
        return f"{summary.sharpe:.2f}, {summary.cagr:.1%}, {summary.max_drawdown:.0%}"

    cells = {}
    for bps in (0, 5, 10):
        neural, sizing, neutral = (run(name, slippage_bps=bps) for name in ("neural", "vol-target", "neural-neutral"))
        lead = (pd.Series(neural.equity).pct_change() - pd.Series(sizing.equity).pct_change()).dropna()
        cells[f"`neural-neutral`, {bps} bp"] = described(neutral)
        cells[f"`neural`, {bps} bp"] = described(neural)
        cells[f"`vol-target`, {bps} bp"] = described(sizing)
        cells[f"Sharpe ratio of `neural`'s lead, {bps} bp"] = f"{lead.mean() / lead.std() * 252**0.5:.2f}"
    for fee in (0.02, 0.05):
        cells[f"`neural-neutral`, 5 bp, {fee:.0%} to borrow"] = described(
            run("neural-neutral", slippage_bps=5, borrow_fee=fee)
        )
    cells["`neural-neutral`, default costs"] = described(run("neural-neutral"))
    return cells | {f"`{name}`, 5 bp": described(run(name, slippage_bps=5)) for name in ("equal-weight", "rise-fall")}


def table(columns):
    """Print a Markdown table from {column heading: {row heading: text}}."""
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |", flush=True)


wanted = sys.argv[2:] or ["members", "trading", "others"]
for part in (members, trading):
    if part.__name__ in wanted:
        # The later span's cached forecasts also serve the earlier.
        later_first = {name: part(*dates) for name, dates in reversed(SPANS.items())}
        table(later_first)
if "others" in wanted:
    markets = {name: data.load(MARKET / name).until(END) for name in ("stocks", "etfs", "random")}
    table({name: scores(skill_from(bars, "2018-01-01")) for name, bars in markets.items()})
