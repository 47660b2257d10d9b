"""`sinnbot train` makes pretrained networks here: on a wide market, a year at a time, from what was known by then.

A user may have three stocks, or a few months of one. So every example is included twice: once with inputs computed from
the whole market, and once from a random group of its members. The labels always come from the whole market.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars, Matrix, Traded
from sinn.network import Ensemble
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.progress import report
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.batch import Floats, Indexes, joined, select
from strategies.forecasting.inputs.factors import YEAR
from strategies.forecasting.inputs.features import MARKET
from strategies.forecasting.inputs.scanner import BUILT_IN, Scanner
from strategies.forecasting.labels import HORIZONS, LEAST_MEMBERS, Labeller
from strategies.forecasting.pretrained import Pretrained, is_daily

LEAST_EXAMPLES = 10_000
TOO_LITTLE = f"Too little to train on: it takes {LEAST_MEMBERS} members or more, over about two years."
GROUP_SIZES = (1, 2, 3, 5, 10, 20, 50, 100)
SHORT_HISTORY = 0.2  # the share of groups that get no bars from before their year
CLOSES_ONLY = 0.1  # the share of groups that get closes, but no opens, highs, lows or volume
MARKET_NOISE = 0.15  # the deviation of the noise that is added to the market's inputs, so that no day is memorised
RANKS: dict[str, Any] = {"sizes": [len(BUILT_IN), 64, 64, 1 + len(HORIZONS)], "members": 4}
SCALES: dict[str, Any] = {"sizes": [len(BUILT_IN), 48, 24, 2 * len(HORIZONS)], "members": 2, "loss": "student_t"}
RANK_RECIPE: dict[str, Any] = {"epochs": 2, "batch_size": 512, "learning_rate": 0.002, "weight_decay": 0.5}
SCALE_RECIPE: dict[str, Any] = {"epochs": 1, "batch_size": 512, "learning_rate": 0.002, "weight_decay": 0.1}


class PretrainingExamples(NamedTuple):
    """Inputs and labels for pretraining, one entry for each example, in the order that the labels became known."""

    inputs: Floats
    ranks: Floats  # This and `returns` are as in `Labels`.
    returns: Floats
    next_return: Matrix  # the plain return to the next close
    row: Indexes
    column: Indexes
    known: Indexes  # the row by whose close all of the example's labels were known


def pretrain(bars: Bars, seed: int = 0) -> list[Pretrained]:
    """Train a set of networks as of the last bar of each year, and return the sets, oldest first.

    Each set learns only from labels known by its date, and starts from the weights of the set before. Years with too
    few examples get no set. Raises InputError if the bars are not daily, or too few.
    """
    if not is_daily(bars):
        raise InputError("Networks are trained on daily bars, five to a week.")
    whole = whole_market(bars)
    rows = np.flatnonzero(member_rows(bars))
    years = np.split(rows, np.flatnonzero(np.diff(bars.times.year[rows])) + 1)
    examples = _add_group_examples(bars, whole, years, seed)
    ranks = Ensemble(**RANKS, seed=seed)
    scales = Ensemble(**SCALES, seed=seed)
    trained = []
    for done, year in enumerate(years):
        report("Training", done, len(years))
        known = select(examples, slice(np.searchsorted(examples.known, year[-1], "right")))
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


def whole_market(bars: Bars) -> PretrainingExamples:
    """Return the pretraining examples whose inputs are computed from the whole market.

    There is an example for each bar of a member that stayed a member, and missed no bar, until its last label was
    known. Rows with fewer than LEAST_MEMBERS such bars are left out.
    """
    labeller = Labeller(bars)
    batches = []
    for inputs in Scanner(bars).scan(bars):
        labels = labeller.labels(inputs)
        next_return = labels.returns[:, 0] * inputs.volatility
        examples = PretrainingExamples(
            inputs.table, labels.ranks, labels.returns, next_return, inputs.row, inputs.column, labels.known
        )
        batches.append(select(examples, labels.is_ranked))
    if not batches:
        raise InputError(TOO_LITTLE)
    return joined(batches)


def _add_group_examples(bars: Bars, whole: PretrainingExamples, years: list[Indexes], seed: int) -> PretrainingExamples:
    """Return the examples of `whole`, each followed by a twin whose inputs come from a random group of symbols.

    The twins teach the networks to forecast for users who have few symbols. An example has no twin if its group has too
    little history for a forecast. Noise is added to the market's inputs of every example.
    """
    example_at = np.full(bars.close.shape, -1)
    example_at[whole.row, whole.column] = np.arange(len(whole.row))
    group_inputs = np.empty_like(whole.inputs)
    has_twin = np.zeros(len(whole.row), bool)
    for done, year in enumerate(years):
        report("Computing inputs", done, len(years))
        for group, rows, columns in _random_groups(bars, year, np.random.default_rng([seed, done])):
            for inputs in Scanner(group).scan(group, since=int(np.searchsorted(rows, year[0]))):
                example = example_at[rows[inputs.row], columns[inputs.column]]
                is_example = example >= 0
                group_inputs[example[is_example]] = inputs.table[is_example]
                has_twin[example[is_example]] = True
    copies = 1 + has_twin
    examples = select(whole, np.repeat(np.arange(len(has_twin)), copies))
    examples.inputs[np.cumsum(copies)[has_twin] - 1] = group_inputs[has_twin]
    market = examples.inputs[:, MARKET]
    market += np.random.default_rng(seed).standard_normal(market.shape, np.float32) * MARKET_NOISE
    return examples


def _random_groups(bars: Bars, year: Indexes, random: np.random.Generator) -> Iterator[tuple[Bars, Indexes, Indexes]]:
    """Deal the year's members into random groups, and yield each group's bars, with its rows and columns in `bars`.

    `year` lists the year's rows. Each of GROUP_SIZES gets about as many symbols in all. Most groups also get three
    earlier years of history, and some get only closes, as users' own data varies.
    """
    by_name = np.argsort(bars.symbols)
    counted = np.flatnonzero(member_rows(bars)[: year[-1] + 1])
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
