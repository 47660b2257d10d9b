"""LightGBM and ridge regression against the network, on the same inputs and labels: their rows in docs/forecasts.md.

    python benchmarks/forecast_rivals.py PRICES_FOLDER MEMBERS_FILE FIRST_YEAR

Each rival is refitted for every year, on all the earlier examples, to the ranks that make up a five-bar outlook.
"""

import sys

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

import bot
import data
from bot.research.forecast.scores import score_centre
from strategies import forecast
from strategies.forecasting.inputs.batch import joined, select
from strategies.forecasting.inputs.scanner import Scanner
from strategies.forecasting.labels import RANK_WEIGHTS, Labeller
from strategies.forecasting.training import Hyperparameters

FIVE_BARS = np.array([0, 1, 2, 0]) / RANK_WEIGHTS  # the first bar from the next open, and the root of the four after it
RIVALS = {
    "LightGBM": lightgbm.LGBMRegressor(
        num_leaves=63,
        min_child_samples=2000,
        n_estimators=300,
        learning_rate=0.04,
        colsample_bytree=0.3,
        subsample=0.5,
        subsample_freq=1,
        reg_lambda=100,
        max_bin=63,
        force_col_wise=True,
        random_state=0,
        n_jobs=1,
        verbose=-1,
    ),
    "Ridge": Ridge(1e4),
}

bars = data.load(sys.argv[1], members=sys.argv[2])
skill = bot.score(forecast, bars, start=sys.argv[3])
print(f"The network: {skill.scores['outlook_rank_correlation']:.4f}", flush=True)

inputs = joined(list(Scanner(bars, Hyperparameters.window).scan(bars)))
labels = Labeller(bars).labels(inputs)
years = bars.times.year.to_numpy()
for name, model in RIVALS.items():
    outlook = np.full(bars.close.shape, np.nan)
    for year in range(int(sys.argv[3]), years[-1] + 1):
        known = labels.known <= np.searchsorted(years, year)
        model.fit(inputs.table[known], labels.ranks[known] @ FIVE_BARS)
        part = select(inputs, years[inputs.row] == year)
        outlook[part.row, part.column] = model.predict(part.table)
    print(f"{name}: {score_centre(outlook, skill.open_outcome)['rank_correlation']:.4f}", flush=True)
