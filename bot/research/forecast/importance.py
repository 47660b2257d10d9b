"""Which inputs mattered, out of sample: shuffle one, and see what the forecasts lose."""

import itertools
import math

import numpy as np
import pandas as pd

from bot.research.forecast.skill import Skill
from data.bars import Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.inputs import residuals
from strategies.forecasting.inputs.scanner import Inputs, Scanner, meanings

MOST_FORECASTS = 50_000  # past this, only every so many bars are used


def importance(skill: Skill) -> pd.DataFrame:
    """By input, the most useful first. Each bar is forecast again by the models that forecast it the first time.

    `r2_lost` is the R² that goes when the input is shuffled over all the bars and symbols, in units of volatility so
    that wild stocks do not decide it. `margin` is its 95% margin. `influence` is how far the forecasts then move,
    as a share of their own deviation. `meaning` says what the input is.
    """
    setup, fits, universe = skill.forecast.setup, skill.forecast.fits, skill.bars.universe
    outcomes = np.full(universe.close.shape, np.nan)
    outcomes[:, skill.bars.columns_in_universe] = skill.outcome
    rows = np.flatnonzero(~np.isnan(outcomes).all(axis=1))
    if not len(rows):
        return pd.DataFrame(columns=["r2_lost", "margin", "influence", "meaning"], dtype=float).rename_axis("input")
    step = math.ceil(np.count_nonzero(universe.members[rows] & ~np.isnan(universe.close[rows])) / MOST_FORECASTS)
    batches = Scanner(universe, setup.hyperparameters.window).scan(universe, setup.own, rows[0])
    inputs = Inputs.joined(batch.part(np.isin(batch.row, rows[::step])) for batch in batches)
    outcome = outcomes[inputs.row, inputs.column] / inputs.volatility
    scored, edges = ~np.isnan(outcome), [*np.searchsorted(inputs.row, [fit.row for fit in fits]), len(outcome)]
    block = inputs.row[scored] // (2 * skill.forecast.closes - 1)  # errors within one go together

    def expected(changed: Inputs) -> Matrix:
        served = zip(fits, itertools.pairwise(edges), strict=True)
        parts = [fit.estimate(changed.part(slice(begin, end))).expected for fit, (begin, end) in served if begin < end]
        return np.asarray((np.concatenate(parts) / inputs.volatility)[scored])

    before, outcome = expected(inputs), outcome[scored]
    moved, spread = float(np.sum(outcome**2)) or np.nan, float(before.std()) or np.nan
    described, shuffle = (
        meanings(setup.hyperparameters.window, setup.own),
        np.random.default_rng(0).permutation(len(scored)),
    )
    columns, found = dict(zip(described, [*inputs.built_in.T, *inputs.extra.T], strict=True)), {}
    if setup.model is None and not fits[-1].pretrained:  # the local network is not given these
        columns = {name: column for name, column in columns.items() if name not in residuals.MEANINGS}
    for done, (name, column) in enumerate(columns.items()):
        report("Weighing the inputs", done, len(columns))
        kept = column.copy()
        column[:] = kept[shuffle]
        after = expected(inputs)
        column[:] = kept
        losses = np.bincount(block, (outcome - after) ** 2 - (outcome - before) ** 2)[np.unique(block)]
        found[name] = {
            "r2_lost": losses.sum() / moved,
            "margin": 1.96 * losses.std() * len(losses) ** 0.5 / moved,
            "influence": (after - before).std() / spread,
            "meaning": described[name],
        }
    report("Weighing the inputs", len(columns), len(columns))
    table = pd.DataFrame.from_dict(found, orient="index").rename_axis("input")
    return table.sort_values("r2_lost", ascending=False, kind="stable")
