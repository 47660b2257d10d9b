"""Ridge regression and LightGBM on the shipped networks' inputs and rank target: their rows in docs/forecasts.md.

    python benchmarks/forecast_rivals.py PRICES_FOLDER MEMBERS_FILE [tuned_ridge] [tuned_trees] [shipped]

Each one's settings are chosen on 2013 to 2017, fitted on the years before. From 2018 on it is refitted every other
year. The shipped networks are scored in the same way: alone, and only those of every other year.
"""

import sys

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

import data
from bot.research.forecast.scores import score_centre
from strategies import lag
from strategies.forecasting import pretrained
from strategies.forecasting.inputs.scanner import ModelInputs, Scanner
from strategies.forecasting.pretraining import whole_market

TUNING = (2013, 2017)
TESTS = [(2018, 2019), (2020, 2021), (2022, 2024)]
# Leaves, the fewest rows in one, the shares of the inputs and of the rows for a tree, and how often those are drawn.
SHAPES = [(15, 2000, 0.3, 0.3, 5), (63, 5000, 0.3, 0.3, 5), (255, 500, 0.3, 0.3, 5), (63, 5000, 0.4, 0.5, 1)]
COUNTS = (100, 200, 400, 600)  # of trees

bars = data.load(sys.argv[1], members=sys.argv[2])
examples = whole_market(bars)
years = bars.times.year.to_numpy()
inputs = ModelInputs.joined(Scanner(bars).scan(bars, since=bars.row_from(str(TUNING[0]))))
outcome = lag(bars.close[::-1])[::-1] / bars.close - 1


def before(year):
    """Return the inputs and next-close ranks of the examples whose labels were known before this year."""
    known = examples.take(slice(np.searchsorted(years[examples.known], year)))
    return known.inputs, known.ranks[:, 0]


def during(first, last):
    """Return the models' inputs from the year `first` through the year `last`."""
    return inputs.part(slice(*np.searchsorted(years[inputs.row], (first, last + 1))))


def rank_correlation(part, predicted):
    """Return the mean rank correlation with the next return of these predictions, one for each entry of `part`."""
    expected = np.full(outcome.shape, np.nan)
    expected[part.row, part.column] = predicted
    return score_centre(expected, outcome)["rank_correlation"]


def trees(leaves, least_rows, columns, rows, in_a_row, count):
    return lightgbm.LGBMRegressor(
        num_leaves=leaves,
        min_child_samples=least_rows,
        n_estimators=count,
        learning_rate=0.04,
        colsample_bytree=columns,
        subsample=rows,
        subsample_freq=in_a_row,
        reg_lambda=100,
        max_bin=63,
        force_col_wise=True,
        random_state=0,
        n_jobs=1,
        verbose=-1,
    )


def best(scores):
    """Print the score of each setting, and return the setting with the highest."""
    print({settings: round(score, 4) for settings, score in scores.items()}, flush=True)
    return max(scores, key=scores.get)


def tuned_ridge(part):
    """Choose ridge's penalty on `part`, and return a function that fits before a year and returns its `predict`."""
    x, y = before(TUNING[0])
    found = {alpha: Ridge(alpha).fit(x, y).predict(part.built_in) for alpha in (1e2, 1e3, 1e4, 1e5, 1e6, 1e7)}
    model = Ridge(best({alpha: rank_correlation(part, predicted) for alpha, predicted in found.items()}))
    return lambda year: model.fit(*before(year)).predict


def tuned_trees(part):
    """Choose LightGBM's settings on `part`, and return a function that fits before a year and returns its `predict`."""
    scores = {}
    for shape in SHAPES:
        model = trees(*shape, COUNTS[-1]).fit(*before(TUNING[0]))
        predicted = 0
        for done, count in zip((0, *COUNTS), COUNTS, strict=False):
            predicted = predicted + model.predict(part.built_in, start_iteration=done, num_iteration=count - done)
            scores[*shape, count] = rank_correlation(part, predicted)
    model = trees(*best(scores))
    return lambda year: model.fit(*before(year)).predict


def shipped(part):
    """Print the shipped networks' score on `part`, and return a function that gives a year's predictor."""

    def fitted(year):
        ranks = next(each.ranks for each in pretrained.load("shipped") if each.through.item().year == year - 1)
        return lambda x: ranks.predict(x)[:, 0]

    best({"shipped": rank_correlation(part, fitted(TUNING[0])(part.built_in))})
    return fitted


for tuned in (tuned_ridge, tuned_trees, shipped):
    if len(sys.argv) == 3 or tuned.__name__ in sys.argv[3:]:
        fitted = tuned(during(*TUNING))
        predicted = np.concatenate([fitted(first)(during(first, last).built_in) for first, last in TESTS])
        print(f"{tuned.__name__}: {rank_correlation(during(2018, 2024), predicted):.4f} from 2018", flush=True)
