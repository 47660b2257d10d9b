"""The network's record with default settings: the tables of docs/forecasts.md.

    python benchmarks/forecasts.py MARKET_FOLDER [sp500] [india] [walks]

The folder holds sp500 and india, each with prices and members.csv. The design was chosen on these same prices.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("SINNBOT_HOME", f"{tempfile.gettempdir()}/sinnbot-benchmarks")

import numpy as np
import pandas as pd

import bot
import data
from data.bars import Bars, Traded
from strategies import forecast, neural_neutral

RULES = {"sp500": {"cash": 1_000_000}, "india": {"cash": 10_000_000, "fee_bps": 12}}
SPANS = {
    "sp500": [("2008", "2014"), ("2015", None), ("2018", None), ("2021", None)],
    "india": [("2013", "2017"), ("2018", "2020")],
}


def sharpe(returns):
    return returns.mean() / returns.std() * 252**0.5 if returns.any() else 0.0


def record(bars, start, end, rules):
    """Return one column of the record: each row's heading and its formatted value. Accounts open at `start`."""
    scores = bot.score(forecast, bars, start=start, end=end).scores
    neural, sizing, neutral = (
        bot.backtest(name, bars, start=start, end=end, **rules) for name in ("neural", "vol-target", "neural-neutral")
    )
    lead = (pd.Series(neural.equity).pct_change() - pd.Series(sizing.equity).pct_change()).dropna()
    return {
        "Five bars from the next open: rank correlation": f"{scores['outlook_rank_correlation']:.4f}",
        "Next close: rank correlation; R²": f"{scores['rank_correlation']:.3f}; {scores['r2']:.2%}",
        "The 90% range held": f"{scores['coverage']:.1%}",
        "Pinball loss": f"{scores['pinball']:.6f}",
        "Sharpe ratio of `neural`; `vol-target`": f"{neural.summary.sharpe:.2f}; {sizing.summary.sharpe:.2f}",
        "The lead: a year; Sharpe ratio": f"{lead.mean() * 252:+.2%}; {sharpe(lead):.2f}",
        "`neural-neutral`: a year; Sharpe ratio": f"{neutral.summary.cagr:+.2%}; {neutral.summary.sharpe or 0:.2f}",
    }


def table(columns):
    """Print a Markdown table from {column heading: {row heading: text}}."""
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |", flush=True)


def random_walks(seed, symbols, rows=1500):
    """Return liquid stocks whose prices move overnight and by day, and cannot be forecast."""
    moves = np.random.default_rng(seed).normal(0, (0.007, 0.013), (symbols, rows, 2))
    open_, close = 100 * np.cumprod(1 + moves.reshape(symbols, -1), axis=1).reshape(moves.shape).T
    none = np.zeros(close.shape)
    traded = Traded(open_, np.maximum(open_, close), np.minimum(open_, close), close, none + 1e6, none, none + 1)
    return Bars(pd.bdate_range("2015-01-01", periods=rows), tuple(f"S{j}" for j in range(symbols)), traded)


def exposure(symbols):
    """Return the mean and the highest, over eight markets, of `neural-neutral`'s mean exposure after two years."""
    means = [np.abs(neural_neutral(random_walks(seed, symbols))[504:]).sum(axis=1).mean() for seed in range(8)]
    return {"`neural-neutral`'s exposure: mean; highest": f"{np.mean(means):.1%}; {max(means):.1%}"}


wanted = sys.argv[2:] or [*RULES, "walks"]
for name in (each for each in wanted if each in RULES):
    folder = Path(sys.argv[1]) / name
    market = data.load(folder / "prices", members=folder / "members.csv")
    forecast(market)  # The spans that end earlier then reuse this forecast.
    table(
        {
            f"{name}, {start} to {end or 'the end'}": record(market, start, end, RULES[name])
            for start, end in SPANS[name]
        }
    )
if "walks" in wanted:
    table({f"{symbols} random walks": exposure(symbols) for symbols in (5, 20, 60)})
