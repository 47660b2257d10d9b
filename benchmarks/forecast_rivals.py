"""Ridge regression and LightGBM on the shipped networks' inputs and rank target: their rows in docs/forecasts.md.

    python benchmarks/forecast_rivals.py PRICES_FOLDER MEMBERS_FILE

Each one's settings are chosen on 2013 to 2017, fitted on the years before. It is then refitted for each year from
2018 on, as the networks are.
"""

import itertools
import sys

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

import data
from bot.research.forecast.skill import score_centre
from strategies import lag
from strategies.forecasting.inputs import compute_inputs
from strategies.forecasting.pretraining import whole_market
from strategies.forecasting.residuals import Market

bars = data.load(sys.argv[1], members=sys.argv[2])
examples, inputs = whole_market(bars), compute_inputs(Market.of(bars), 0, {}, 0, relative=True)
outcome = lag(bars.close[::-1])[::-1] / bars.close - 1
years = bars.times.year.to_numpy()


def before(year):
    known = examples.take(slice(np.searchsorted(years[examples.known], year)))
    return known.inputs, known.ranks[:, 0]


def during(first, last):
    return inputs.part(slice(*np.searchsorted(years[inputs.features.row], (first, last + 1))))


def rank_correlation(part, predicted):
    expected = np.full(outcome.shape, np.nan)
    expected[part.features.row, part.features.column] = predicted
    return score_centre(expected, outcome)["rank_correlation"]


def trees(leaves, least_rows, count):
    return lightgbm.LGBMRegressor(
        num_leaves=leaves,
        min_child_samples=least_rows,
        n_estimators=count,
        learning_rate=0.04,
        colsample_bytree=0.4,
        subsample=0.5,
        subsample_freq=1,
        reg_lambda=100,
        max_bin=63,
        force_col_wise=True,
        random_state=0,
        n_jobs=1,
        verbose=-1,
    )


def tuned_ridge(part):
    x, y = before(2013)
    found = {alpha: Ridge(alpha).fit(x, y).predict(part.built_in()) for alpha in (1e2, 1e3, 1e4, 1e5, 1e6, 1e7)}
    scores = {alpha: rank_correlation(part, predicted) for alpha, predicted in found.items()}
    print(scores, flush=True)
    return Ridge(max(scores, key=scores.get))


def tuned_trees(part):
    scores = {}
    for leaves, least_rows in itertools.product((15, 63, 255), (500, 5000)):
        model = trees(leaves, least_rows, 400).fit(*before(2013))
        for count in (50, 100, 200, 400):
            scores[leaves, least_rows, count] = rank_correlation(
                part, model.predict(part.built_in(), num_iteration=count)
            )
    print(scores, flush=True)
    return trees(*max(scores, key=scores.get))


for tuned in (tuned_ridge, tuned_trees):
    model = tuned(during(2013, 2017))
    predicted = [model.fit(*before(year)).predict(during(year, year).built_in()) for year in range(2018, years[-1] + 1)]
    print(f"{model}: {rank_correlation(during(2018, years[-1]), np.concatenate(predicted)):.4f} from 2018", flush=True)
