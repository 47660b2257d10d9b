"""The network's record on real prices, with default settings: the tables of docs/forecasts.md.

    python benchmarks/forecasts.py MARKET_FOLDER [members] [trading] [three] [others]

The folder holds sp500/prices, sp500/members.csv, stocks, etfs and random. Settings were chosen on the
years up to 2017, so only the later span is a test. Nothing after 2024-03-08 is used.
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
from bot.research.forecast.scores import score_centre
from bot.research.forecast.skill import Skill

MARKET, END = Path(sys.argv[1]), "2024-03-08"
SPANS = {"2008 to 2017": ("2008-01-01", "2017-12-31"), "2018 on": ("2018-01-01", END)}
BORROW_FEE = 0.005


@functools.cache
def index():
    return data.load(MARKET / "sp500/prices", members=MARKET / "sp500/members.csv")


def skill_from(bars, start, **parameters):
    return Skill.of(bars, parameters, bars.row_from(start))


def scores(skill):
    found, record = skill.scores, baselines.record(skill)
    centre, pinball = record["centre"], {name: each["pinball"] for name, each in record["spread"].items()}
    return {
        "Rank correlation": f"{found['rank_correlation'] or np.nan:.4f}",
        "R²": f"{found['r2']:.3%}",
        "R² of ridge; of the mean return": f"{centre['ridge']['r2']:.2%}; {centre['mean return']['r2']:.2%}",
        "Pinball loss against GJR-GARCH-t": f"{pinball['network'] / pinball['GJR-GARCH-t'] - 1:.2%}",
        "90% range held": f"{found['coverage']:.1%}",
    }


def members(start, end):
    return scores(skill_from(index().until(end), start))


def trading(start, end):
    def run(name, **rules):
        return bot.backtest(name, index(), start=start, end=end, **{"borrow_fee": BORROW_FEE} | rules)

    def described(result):
        summary = result.summary
        return f"{summary.sharpe:.2f}, {summary.cagr:.1%}, {summary.max_drawdown:.0%}"

    found = {}
    for bps in (0, 5, 10):
        neural, sizing, neutral = (run(name, slippage_bps=bps) for name in ("neural", "vol-target", "neural-neutral"))
        lead = (pd.Series(neural.equity).pct_change() - pd.Series(sizing.equity).pct_change()).dropna()
        found[f"`neural-neutral`, {bps} bp"] = described(neutral)
        found[f"`neural`, {bps} bp"] = described(neural)
        found[f"`vol-target`, {bps} bp"] = described(sizing)
        found[f"Sharpe ratio of `neural`'s lead, {bps} bp"] = f"{lead.mean() / lead.std() * 252**0.5:.2f}"
    found["`neural-neutral`, 5 bp, 2% to borrow"] = described(run("neural-neutral", borrow_fee=0.02))
    return found | {f"`{name}`, 5 bp": described(run(name)) for name in ("equal-weight", "rise-fall")}


def sets_of_three(bars, start):
    """Twenty random sets of the members on the first day, each to be forecast as if it were all there is."""
    first, random = bars.row_from(start), np.random.default_rng(0)
    symbols = sorted(np.array(bars.symbols)[bars.members[first] & ~np.isnan(bars.close[first])])
    return [bars.only(random.choice(symbols, 3, replace=False)) for _ in range(20)]


def three(start, end):
    found = {}
    for name, bars in {"members": index(), "the 100 stocks": data.load(MARKET / "stocks")}.items():
        for networks in ("shipped", "none"):
            skills = [skill_from(each, start, networks=networks) for each in sets_of_three(bars.until(end), start)]
            expected = np.hstack([each.forecast.expected for each in skills])
            r2 = score_centre(expected, np.hstack([each.outcome for each in skills]))["r2"]
            found[f"R² on three of {name}, networks={networks}"] = f"{r2:.2%}"
    return found


def table(columns):
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |", flush=True)


wanted = sys.argv[2:] or ["members", "trading", "three", "others"]
for part in (members, trading, three):
    if part.__name__ in wanted:
        later_first = {name: part(*dates) for name, dates in reversed(SPANS.items())}  # its forecasts serve both
        table(later_first)
if "others" in wanted:
    markets = {name: data.load(MARKET / name).until(END) for name in ("stocks", "etfs", "random")}
    table({name: scores(skill_from(bars, "2018-01-01")) for name, bars in markets.items()})
