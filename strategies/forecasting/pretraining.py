"""Training the networks that come ready: on a wide market, a year at a time, each on what was known by its end.

A user may have three stocks, or a few months of one. So every example is there twice: with inputs computed from the
whole market, and from a random group of its members. The answers always come from the whole market.
"""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from data.bars import Bars, Matrix, Traded
from sinn.network import Ensemble
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.progress import report
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.batch import Floats, Indexes
from strategies.forecasting.inputs.factors import YEAR
from strategies.forecasting.inputs.features import MARKET
from strategies.forecasting.inputs.scanner import BUILT_IN, Inputs, Scanner
from strategies.forecasting.labels import Future
from strategies.forecasting.pretrained import HORIZONS, RANK_WEIGHTS, Pretrained, is_daily

LEAST_MEMBERS = 20  # on a bar, for a rank among them to teach anything
LEAST_EXAMPLES = 10_000
TOO_LITTLE = f"Too little to train on: it takes {LEAST_MEMBERS} members or more, over about two years."
GROUP_SIZES = (1, 2, 3, 5, 10, 20, 50, 100)
SHORT_HISTORY, CLOSES_ONLY = 0.2, 0.1  # the shares of groups that get nothing before their year, and only closes
MARKET_NOISE = 0.15
RANKS: dict[str, Any] = {"sizes": [len(BUILT_IN), 64, 64, 1 + len(HORIZONS)], "members": 4}
SCALES: dict[str, Any] = {"sizes": [len(BUILT_IN), 48, 24, 2 * len(HORIZONS)], "members": 2, "loss": "student_t"}
RANK_RECIPE: dict[str, Any] = {"epochs": 2, "batch_size": 512, "learning_rate": 0.002, "weight_decay": 0.5}
SCALE_RECIPE: dict[str, Any] = {"epochs": 1, "batch_size": 512, "learning_rate": 0.002, "weight_decay": 0.1}


class Examples(NamedTuple):
    """In the order in which their answers became known."""

    inputs: Floats
    ranks: Floats
    returns: Floats  # over each of HORIZONS, in units of volatility
    next_return: Matrix
    row: Indexes
    column: Indexes
    known: Indexes  # the row

    def take(self, which: Any) -> "Examples":
        return Examples(*(values[which] for values in self))


def pretrain(bars: Bars, seed: int = 0) -> list[Pretrained]:
    """One set of networks for the last bar of each year, and for the last bar of all. Each goes on from the last."""
    if not is_daily(bars):
        raise InputError("Networks are trained on daily bars, five to a week.")
    whole, rows = whole_market(bars), np.flatnonzero(member_rows(bars))
    years = np.split(rows, np.flatnonzero(np.diff(bars.times.year[rows])) + 1)
    examples = _with_groups(bars, whole, years, seed)
    ranks, scales, trained = Ensemble(**RANKS, seed=seed), Ensemble(**SCALES, seed=seed), []
    for done, year in enumerate(years):
        report("Training", done, len(years))
        known = examples.take(slice(np.searchsorted(examples.known, year[-1], "right")))
        if len(known.row) < LEAST_EXAMPLES:
            continue
        ranks = copy.copy(ranks).fit(known.inputs, known.ranks, warm_start=True, schedule="linear", **RANK_RECIPE)
        scales = copy.copy(scales).fit(known.inputs, known.returns, warm_start=True, schedule="linear", **SCALE_RECIPE)
        through = bars.times[year[-1]].to_datetime64().astype("datetime64[D]")
        trained.append(Pretrained(through, float(known.next_return.mean()), ranks, scales))
    report("Training", len(years), len(years))
    if not trained:
        raise InputError(TOO_LITTLE)
    return trained


def whole_market(bars: Bars) -> Examples:
    """An example for each bar of a member that stayed one, and missed no bar, until its last answer."""
    if not (batches := list(Scanner(bars).scan(bars))):
        raise InputError(TOO_LITTLE)
    inputs, future = Inputs.joined(batches), Future(bars)
    labels = [future.labels(inputs, horizon, horizon) for horizon in HORIZONS]
    kept = labels[-1].prompt  # so all the answers on a row, and their ranks, are known together
    kept = kept & (np.bincount(inputs.row, kept)[inputs.row] >= LEAST_MEMBERS)
    ahead = [each.ahead * horizon**0.5 for each, horizon in zip(labels, HORIZONS, strict=True)]
    outcomes = [labels[0].close, ahead[0], *(longer - shorter for shorter, longer in itertools.pairwise(ahead))]
    row = inputs.row[kept]
    return Examples(
        inputs.built_in[kept],
        (np.column_stack([normal_ranks(each[kept], row) for each in outcomes]) * RANK_WEIGHTS).astype(np.float32),
        np.stack([each.close[kept] for each in labels], axis=1, dtype=np.float32),
        (labels[0].close * inputs.volatility)[kept],
        row,
        inputs.column[kept],
        labels[-1].known[kept],
    )


def normal_ranks(outcome: Matrix, row: Indexes) -> Matrix:
    """Each outcome's rank on its row, mapped to a normal curve. Neither the market's move nor a wild one counts."""
    ranks = pd.Series(outcome).groupby(row).rank().to_numpy()
    return np.asarray(ndtri((ranks - 0.5) / np.bincount(row)[row]))


def _with_groups(bars: Bars, whole: Examples, years: list[Indexes], seed: int) -> Examples:
    """Each example, followed by its twin from a group. One that its group is too young to forecast has none."""
    index = np.full(bars.close.shape, -1)
    index[whole.row, whole.column] = np.arange(len(whole.row))
    twins, found = np.empty_like(whole.inputs), np.zeros(len(whole.row), bool)
    for done, year in enumerate(years):
        report("Computing inputs", done, len(years))
        for group, rows, columns in _groups(bars, year, np.random.default_rng([seed, done])):
            for inputs in Scanner(group).scan(group, since=int(np.searchsorted(rows, year[0]))):
                example = index[rows[inputs.row], columns[inputs.column]]
                twins[example[example >= 0]], found[example[example >= 0]] = inputs.built_in[example >= 0], True
    copies = 1 + found
    examples = whole.take(np.repeat(np.arange(len(found)), copies))
    examples.inputs[np.cumsum(copies)[found] - 1] = twins[found]
    market = examples.inputs[:, MARKET]
    market += np.random.default_rng(seed).standard_normal(market.shape, np.float32) * MARKET_NOISE
    return examples


def _groups(bars: Bars, year: Indexes, random: np.random.Generator) -> Iterator[tuple[Bars, Indexes, Indexes]]:
    """The year's members, dealt out so that each size of group gets as many. With their rows and columns in `bars`."""
    by_name, counted = np.argsort(bars.symbols), np.flatnonzero(member_rows(bars)[: year[-1] + 1])
    priced = (bars.members[year] & ~np.isnan(bars.close[year])).sum(axis=0) > 0
    waiting = random.permutation(by_name[priced[by_name]])
    chances = 1 / np.array(GROUP_SIZES)
    while len(waiting):
        columns, waiting = np.split(waiting, [random.choice(GROUP_SIZES, p=chances / chances.sum())])
        rows = year if random.random() < SHORT_HISTORY else counted[-len(year) - 3 * YEAR :]
        cells = np.ix_(rows, columns)
        traded = Traded(*(values[cells] for values in bars.traded))
        if random.random() < CLOSES_ONLY:
            traded = traded.replacing(
                open=traded.close, high=traded.close, low=traded.close, volume=traded.close * np.nan
            )
        symbols = tuple(bars.symbols[column] for column in columns)
        group = replace(
            bars, times=bars.times[rows], symbols=symbols, traded=traded, membership=bars.members[cells], _universe=None
        )
        yield group, rows, columns
