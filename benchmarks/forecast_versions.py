"""This version's forecasts against another's, on the very same bars, to check that a change does no harm.

    python benchmarks/forecast_versions.py MARKET_FOLDER OTHER_CHECKOUT [CASE...]

The folder holds sp500, stocks, etfs, random and five_minute. Nothing after 2024-03-08 is used. Only forecasts that both
versions make are scored. A standard error counts all the forecasts on a bar as one observation. Each CASE is the name
of a row to print, such as "three stocks from 2018".
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import data
from data.bars import Bars, Traded
from strategies import forecast, lag

END = "2024-03-08"
SPANS = {"2018 on": ("2018", "2025"), "2008 to 2017": ("2008", "2018")}
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def plain(bars):
    """Return the bars as (times, symbols, total-return prices, members), which any version can read."""
    rows = ~np.isnan(bars.close).all(axis=1)
    prices = [each[rows] for each in (bars.open, bars.high, bars.low, bars.close, bars.volume)]
    return bars.times[rows], bars.symbols, prices, bars.members[rows]


def weekly(bars):
    """Resample daily bars to weeks, and return them in the form that `plain` gives."""
    times, symbols, daily, _ = plain(bars)
    ways = ("first", "max", "min", "last", "mean")
    weeks = [pd.DataFrame(each, times).resample("W-FRI").agg(way) for each, way in zip(daily, ways, strict=True)]
    return weeks[0].index, symbols, [each.to_numpy() for each in weeks], np.ones(weeks[0].shape, bool)


def sets_of_three(bars, span):
    """Return twenty random sets of three members on the span's first day, each to be forecast on its own."""
    start, end = SPANS[span]
    bars = bars.until(str(int(end) - 1))
    random = np.random.default_rng(0)
    first = bars.row_from(start)
    symbols = sorted(np.array(bars.symbols)[bars.members[first] & ~np.isnan(bars.close[first])])
    return [plain(bars.only(random.choice(symbols, 3, replace=False))) for _ in range(20)]


def cases(folder):
    """Return each test case by name, as the markets that are pooled and the spans on which they are scored."""
    index = data.load(folder / "sp500/prices", members=folder / "sp500/members.csv")
    loaded = {name: data.load(folder / name).until(END) for name in ("stocks", "etfs", "random", "five_minute")}
    found = {}
    for name, bars in {"members": index, "stocks": loaded["stocks"]}.items():
        found |= {f"three {name} from {span[:4]}": (sets_of_three(bars, span), [span]) for span in SPANS}
    found |= {name: ([plain(bars)], list(SPANS)) for name, bars in loaded.items()}
    return found | {"weekly stocks": ([weekly(loaded["stocks"])], list(SPANS))}


def forecasts(markets):
    """Return this version's expected returns and quantiles for each market."""
    found = []
    for times, symbols, prices, _ in markets:
        none = np.zeros(prices[0].shape)
        made = forecast(Bars(times, symbols, Traded(*prices, none, none + 1)))
        found.append([made.expected, *map(made.quantile, LEVELS)])
    return found


def forecasts_of(checkout, markets):
    """Return the result of `forecasts` under another checkout's code, run in a child process."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "markets"
        file.write_bytes(pickle.dumps(markets))
        subprocess.run([sys.executable, __file__, file], env=os.environ | {"PYTHONPATH": checkout}, check=True)
        return pickle.loads(file.read_bytes())


def by_bar(market, made, scored):
    """Return a table by time of one market's squared outcomes, gain over "no change", pinball loss and rank score."""
    times, _, (*_, close, _), _ = market
    outcome = np.where(scored, lag(close[::-1])[::-1] / close - 1, np.nan)
    expected, *quantiles = np.where(np.isnan(outcome), np.nan, made)
    misses = [(level, outcome - quantile) for level, quantile in zip(LEVELS, quantiles, strict=True)]
    cells = {
        "moved": outcome**2,
        "gained": outcome**2 - (outcome - expected) ** 2,
        "pinball": sum(np.maximum(level * miss, (level - 1) * miss) for level, miss in misses),
    }
    return pd.DataFrame({name: np.nansum(values, axis=1) for name, values in cells.items()}, times).assign(
        rank=rank_correlations(expected, outcome)
    )


def rank_correlations(expected, outcome):
    """Return each row's Spearman correlation across symbols, or NaN where fewer than five have an outcome."""
    a, b = (pd.DataFrame(each).rank(axis=1) for each in (expected, outcome))
    a, b = (ranks.sub(ranks.mean(axis=1), axis=0) for ranks in (a, b))
    spread = ((a * a).sum(axis=1) * (b * b).sum(axis=1)) ** 0.5
    return ((a * b).sum(axis=1) / spread.clip(lower=1e-9)).where(b.count(axis=1) >= 5).to_numpy()


def row(markets, theirs, ours, span):
    """Return the table's cells that compare the two versions over a span, or None if nothing was scored in it."""
    tables = [], []
    for market, *both in zip(markets, theirs, ours, strict=True):
        times, *_, members = market
        within = (times >= SPANS[span][0]) & (times < SPANS[span][1])
        scored = members & within[:, None] & ~np.isnan(both[0][0] + both[1][0])
        for table, made in zip(tables, both, strict=True):
            table.append(by_bar(market, made, scored))
    old, new = (pd.concat(table).groupby(level=0).sum(min_count=1).query("moved > 0") for table in tables)
    if old.empty:
        return None
    lead = new - old
    moved = old["moved"].mean()
    pinball = old["pinball"].mean()
    r2 = ", ".join(f"{each['gained'].mean() / moved:.2%} ± {each['gained'].sem() / moved:.2%}" for each in (old, new))
    return (
        f"{r2} | {lead['gained'].mean() / moved:+.2%} ± {lead['gained'].sem() / moved:.2%} | "
        f"{old['rank'].mean():.3f}, {new['rank'].mean():.3f} ± {lead['rank'].sem():.3f} | "
        f"{lead['pinball'].mean() / pinball:+.2%} ± {lead['pinball'].sem() / pinball:.2%}"
    )


if len(sys.argv) == 2:  # the other version, called from `forecasts_of`
    Path(sys.argv[1]).write_bytes(pickle.dumps(forecasts(pickle.loads(Path(sys.argv[1]).read_bytes()))))
else:
    print("| Market | Span | R², theirs and ours | Our lead | Rank correlation | Pinball loss |\n" + "|---" * 6 + "|")
    for name, (markets, spans) in cases(Path(sys.argv[1])).items():
        if sys.argv[3:] and name not in sys.argv[3:]:
            continue
        theirs = forecasts_of(sys.argv[2], markets)
        ours = forecasts(markets)
        for span in spans:
            if cells := row(markets, theirs, ours, span):
                print(f"| {name} | {span} | {cells} |", flush=True)
