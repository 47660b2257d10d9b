"""The network's record on real prices, with default settings: the tables of docs/forecasts.md.

    python benchmarks/forecasts.py STOCKS_FOLDER [ETFS_FOLDER]

Settings were chosen on 2006 to 2017, so only the later span is a test.
"""

import os
import sys
import tempfile

os.environ.setdefault("SINNBOT_HOME", f"{tempfile.gettempdir()}/sinnbot-benchmarks")

import bot
import data
from bot.research.backtest import configure, span
from bot.research.forecast import baselines
from bot.research.forecast.skill import Skill

SPANS = {
    "2018 on (test)": ("2018-01-01", None),
    "2006-2017 (tuning)": ("2006-01-01", "2017-12-31"),
    "2006 on": ("2006-01-01", None),
}


def figures(bars, start, end, seed=0, rivals=True):
    bars, first = span(bars, start, end)
    parameters = configure("neural", bot.Rules(), seed=seed).parameters
    skill = Skill.of(bars, parameters, first)
    record, years = baselines.record(skill, parameters), skill.by_year["coverage"]
    spread = {name: scores["pinball"] for name, scores in record["spread"].items()}
    centre, held = record["centre"], skill.scores["coverage"]
    found = {
        "R²": f"{skill.scores['r2']:.2%}",
        "R² of ridge; of the mean return": f"{centre['ridge']['r2']:.2%}; {centre['mean return']['r2']:.2%}",
        "Rank correlation": f"{skill.scores['rank_correlation']:.3f}",
        "Rank correlation of ridge": f"{centre['ridge']['rank_correlation']:.3f}",
        "Hit rate; always up": f"{skill.scores['hit_rate']:.1%}; {skill.scores['always_up']:.1%}",
        "Pinball loss against GJR-GARCH-t": f"{spread['network'] / spread['GJR-GARCH-t'] - 1:.1%}",
        "Pinball loss against EWMA": f"{spread['network'] / spread['EWMA'] - 1:.1%}",
        "90% range held (least, most in a year)": f"{held:.1%} ({years.min():.1%}, {years.max():.1%})",
    }
    for name in ("neural", "vol-target", "hold", "rise-fall") if rivals else ("neural",):
        summary = bot.backtest(name, bars, start=bars.times[skill.first], seed=seed).summary
        found[f"`{name}`: Sharpe, CAGR, drawdown"] = (
            f"{summary.sharpe:.2f}, {summary.cagr:.1%}, {summary.max_drawdown:.0%}"
        )
    if rivals:
        verdicts = bot.compare(bars, start=bars.times[skill.first]).verdicts
        found |= {f"`neural` against `{each.b}`": each.verdict for each in verdicts if each.a == "neural"}
    return found


def table(columns):
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |", flush=True)


stocks = data.load(sys.argv[1])
columns = {name: figures(stocks, *dates) for name, dates in SPANS.items()}
if sys.argv[2:]:
    columns["ETFs, 2018 on"] = figures(data.load(sys.argv[2]), "2018-01-01", None)
table(columns)
table({f"Seed {seed}": figures(stocks, "2018-01-01", None, seed, rivals=False) for seed in range(5)})
