"""Which inputs mattered, out of sample: shuffle one, and see what the forecasts lose."""

import math

import numpy as np
import pandas as pd

from bot.research.forecast.skill import Skill
from data.bars import Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.inputs import Inputs, names
from strategies.forecasting.residuals import Market

MOST_FORECASTS = 50_000  # past this, only every so many bars are used


def importance(skill: Skill) -> pd.DataFrame:
    """By input, the most useful first. Each bar is forecast again by the models that forecast it the first time.

    `r2_lost` is the R² that goes when the input is shuffled over all the bars and symbols, in units of volatility so
    that wild stocks do not decide it. `margin` is its 95% margin. `influence` is how far the forecasts then move,
    as a share of their own deviation.
    """
    setup, fits, universe = skill.forecast.setup, skill.forecast.fits, skill.bars.universe
    outcomes = np.full(universe.close.shape, np.nan)
    outcomes[:, skill.bars.columns_in_universe] = skill.outcome
    rows = np.flatnonzero(~np.isnan(outcomes).all(axis=1))
    if not len(rows):
        return pd.DataFrame(columns=["r2_lost", "margin", "influence"], dtype=float).rename_axis("input")
    step = math.ceil(np.count_nonzero(universe.members[rows] & ~np.isnan(universe.close[rows])) / MOST_FORECASTS)
    inputs = setup.inputs(Market.of(universe, rows[0]), rows[0])
    inputs = inputs.part(np.flatnonzero(np.isin(inputs.features.row, rows[::step])))
    features = inputs.features
    outcome = outcomes[features.row, features.column] / features.volatility
    scored, edges = ~np.isnan(outcome), [*np.searchsorted(features.row, [fit.row for fit in fits]), len(outcome)]
    block = features.row[scored] // (2 * skill.forecast.closes - 1)  # errors within one go together

    def expected(changed: Inputs) -> Matrix:
        parts = [fit.estimate(changed.part(slice(*edges[i : i + 2])))[0].expected for i, fit in enumerate(fits)]
        return np.asarray((np.concatenate(parts) / features.volatility)[scored])

    before, outcome = expected(inputs), outcome[scored]
    moved, spread = float(np.sum(outcome**2)) or np.nan, float(before.std()) or np.nan
    columns, shuffle = [*features.inputs.T, *inputs.relative.T], np.random.default_rng(0).permutation(len(scored))
    found = {}
    for done, (name, column) in enumerate(zip(names(setup.hyperparameters.window, setup.own), columns, strict=False)):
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
        }
    report("Weighing the inputs", len(columns), len(columns))
    table = pd.DataFrame.from_dict(found, orient="index").rename_axis("input")
    return table.sort_values("r2_lost", ascending=False, kind="stable")
