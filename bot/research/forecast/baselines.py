"""What the network has to beat. Each baseline is refitted on the network's own dates, on earlier bars only."""

import math
import warnings
from statistics import NormalDist
from typing import Any

import numpy as np

from bot.research.forecast.ridge import mean_and_ridge
from bot.research.forecast.scores import score_centre, score_spread
from bot.research.forecast.skill import Skill
from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.schedule import refit_rows, spans
from strategies.indicators.technical import ema, returns

GARCH_SYMBOLS = 20  # it is fitted one symbol at a time, and slowly
GARCH_BARS = 10_000  # the newest, for each fit
LEAST_LIKELIHOOD = -math.log(2 * math.pi * math.e) / 2 - 0.01  # log, per bar: just under that of a standard normal
NO_MODEL = '"no model" is the same forecast with just the usual return. A model has earned only its lead over that.'


def record(skill: Skill) -> dict[str, Any]:
    """`centre` and `spread` hold each model's scores. Spreads are scored on `spread_symbols`, on the same cells.

    Where GARCH has no fit, no model's spread is scored. `without_garch` counts those forecasts.
    `centre_notes` say how to read the centres' scores.
    """
    bars, outcome, closes, setup = skill.bars, skill.outcome, skill.forecast.closes, skill.forecast.setup
    mean, fitted = mean_and_ridge(bars, setup.hyperparameters, setup.own)
    centres = {
        "network" if setup.model is None else "your model": skill.forecast.stored.expected,
        "no model": skill.forecast.stored.usual,
        "ridge": fitted,
        "mean return": mean,
        "no change": mean * 0,
    }
    centre = {name: score_centre(expected, outcome) for name, expected in centres.items()}
    by_name = sorted(np.flatnonzero(skill.made.any(axis=0)).tolist(), key=lambda column: bars.symbols[column])
    columns = by_name[:: max(1, math.ceil(len(by_name) / GARCH_SYMBOLS))]
    spreads = {
        "network": [skill.forecast.part(columns=columns).quantile(level) for level in LEVELS],
        "GJR-GARCH-t": list(garch(bars, columns, skill.first, closes)),
        "EWMA": ewma(bars.close[:, columns], closes),
    }
    common = outcome[:, columns] + 0 * sum(quantiles[0] for quantiles in spreads.values())
    return {
        "centre": centre,
        "centre_notes": [NO_MODEL],
        "spread": {name: score_spread(quantiles, common) for name, quantiles in spreads.items()},
        "spread_symbols": [bars.symbols[column] for column in columns],
        "without_garch": int(np.count_nonzero(np.isnan(spreads["GJR-GARCH-t"][0]) & ~np.isnan(outcome[:, columns]))),
    }


def ewma(close: Matrix, closes: int = 1) -> list[Matrix]:
    """RiskMetrics: normal, with squared returns decaying by 0.94 a bar."""
    deviation = np.sqrt(ema(returns(close) ** 2, 32) * closes)
    return [deviation * NormalDist().inv_cdf(level) for level in LEVELS]


def garch(bars: Bars, columns: Any, first: int, closes: int = 1) -> Matrix:
    """`level × time × column` quantiles from `arch`'s GJR-GARCH(1, 1) with Student's t, refitted every other time.

    They are NaN until there are 100 returns, and wherever a fit failed. Over several closes the variances that it
    expects are added up, and the sum is taken for normal.
    """
    quantiles = np.full((len(LEVELS), len(bars), len(columns)), np.nan)
    changes = returns(bars.close[:, columns])
    periods = [period for period in spans(refit_rows(bars)[::2], len(bars)) if period[1] > first]
    for place in range(len(columns)):
        report("Fitting GARCH", place, len(columns))
        own = np.flatnonzero(~np.isnan(changes[:, place]))
        start = None
        for refit, until in periods:
            known, served = np.searchsorted(own, refit, "right"), slice(*np.searchsorted(own, (refit, until)))
            past = changes[own[max(0, known - GARCH_BARS) : known], place]
            if len(past) < 100 or not past.std() or served.start == served.stop:
                continue
            fit = _fit_garch(past / past.std(), start)
            if fit is None and start is not None:
                fit = _fit_garch(past / past.std(), None)
            if fit is None:
                start = None
                continue
            start = fit.params.to_numpy()
            centre, omega, alpha, gamma, beta, nu = start
            # The variance for the bar after each served one, carried on from the fit.
            shocks = changes[own[known - 1 : served.stop], place] / past.std() - centre
            variance, path = np.asarray(fit.conditional_volatility)[-1] ** 2, []
            for shock in shocks.tolist():
                reaction = max(alpha + gamma, 0.0) if shock < 0 else alpha
                variance = omega + reaction * shock * shock + beta * variance
                path.append(variance)
            total = variances = np.array(path[served.start - known + 1 :])
            for _ in range(closes - 1):
                variances = omega + (alpha + gamma / 2 + beta) * variances
                total = total + variances
            if closes == 1:
                shape = np.asarray(fit.model.distribution.ppf(list(LEVELS), [nu]))
            else:
                shape = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
            quantiles[:, own[served], place] = (centre * closes + shape[:, None] * np.sqrt(total)) * past.std()
    report("Fitting GARCH", len(columns), len(columns))
    return quantiles


def _fit_garch(changes: Matrix, start: Any) -> Any:
    """On returns with a deviation of 1. None if it diverged.

    The optimiser can report success far from any optimum, so a fit must also do about as well as a constant variance.
    """
    from arch import arch_model

    with warnings.catch_warnings(action="ignore"):
        model = arch_model(changes, p=1, o=1, q=1, dist="t", rescale=False)
        fit = model.fit(disp="off", show_warning=False, starting_values=start)
    sound = fit.convergence_flag == 0 and fit.loglikelihood / len(changes) >= LEAST_LIKELIHOOD
    return fit if sound else None
