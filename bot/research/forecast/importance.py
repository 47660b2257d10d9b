"""This module measures permutation importance: it shuffles one input at a time, and sees what the forecasts lose."""

import itertools
import math

import numpy as np
import pandas as pd

from bot.research.forecast.scores import r2_and_margin
from bot.research.forecast.skill import Skill
from data.bars import Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.inputs.batch import joined, select
from strategies.forecasting.inputs.scanner import ModelInputs, Scanner, meanings

MOST_FORECASTS = 50_000  # past this, only every so many bars are used


def importance(skill: Skill) -> pd.DataFrame:
    """Return a table of how much each input mattered to the forecasts out of sample, with the most useful first.

    Each bar is forecast again, with one input shuffled, by the models that forecast it the first time.

    `r2_lost` is the R² that goes when the input is shuffled over all the bars and symbols, in units of volatility so
    that wild stocks do not decide it. `margin` is its 95% margin. `influence` is how far the forecasts then move,
    as a share of their own deviation. `meaning` says what the input is.
    """
    setup = skill.forecast.setup
    fits = skill.forecast.fits
    universe = skill.bars.universe
    outcomes = np.full(universe.close.shape, np.nan)
    outcomes[:, skill.bars.columns_in_universe] = skill.outcome
    rows = np.flatnonzero(~np.isnan(outcomes).all(axis=1))
    if not len(rows):
        return pd.DataFrame(columns=["r2_lost", "margin", "influence", "meaning"], dtype=float).rename_axis("input")
    step = math.ceil(np.count_nonzero(universe.members[rows] & ~np.isnan(universe.close[rows])) / MOST_FORECASTS)
    batches = Scanner(universe, setup.hyperparameters.window).scan(universe, setup.user_features, rows[0])
    inputs = joined([select(batch, np.isin(batch.row, rows[::step])) for batch in batches])
    outcome = outcomes[inputs.row, inputs.column] / inputs.volatility
    scored = ~np.isnan(outcome)
    edges = [*np.searchsorted(inputs.row, [fit.row for fit in fits]), len(outcome)]
    block = inputs.row[scored] // (2 * skill.forecast.closes - 1)  # Overlapping forecasts share a block.

    def forecast_again(changed: ModelInputs) -> Matrix:
        """Return the scored entries' expected returns from these inputs, in units of volatility.

        Each entry is forecast by the fit that served its row.
        """
        served = zip(fits, itertools.pairwise(edges), strict=True)
        parts = [fit.estimate(select(changed, slice(*span))).expected for fit, span in served if span[0] < span[1]]
        return np.asarray((np.concatenate(parts) / inputs.volatility)[scored])

    before = forecast_again(inputs)
    outcome = outcome[scored]
    total_squares = float(np.sum(outcome**2)) or np.nan
    deviation = float(before.std()) or np.nan
    descriptions = meanings(setup.hyperparameters.window, setup.user_features)
    shuffle = np.random.default_rng(0).permutation(len(scored))
    columns = dict(zip(descriptions, inputs.table.T, strict=True))
    results = {}
    for done, (name, column) in enumerate(columns.items()):
        report("Weighing the inputs", done, len(columns))
        original = column.copy()
        column[:] = original[shuffle]
        after = forecast_again(inputs)
        column[:] = original
        losses = np.bincount(block, (outcome - after) ** 2 - (outcome - before) ** 2)[np.unique(block)]
        r2_lost, margin = r2_and_margin(losses, total_squares)
        results[name] = {
            "r2_lost": r2_lost,
            "margin": margin,
            "influence": (after - before).std() / deviation,
            "meaning": descriptions[name],
        }
    report("Weighing the inputs", len(columns), len(columns))
    table = pd.DataFrame.from_dict(results, orient="index").rename_axis("input")
    return table.sort_values("r2_lost", ascending=False, kind="stable")
