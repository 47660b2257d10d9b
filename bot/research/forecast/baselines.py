"""These are the simple models that the network has to beat. Each is refitted walk-forward, on earlier bars only."""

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

GARCH_SYMBOLS = 20  # the most symbols that get a GARCH fit, since each fit is slow
GARCH_BARS = 10_000  # Each fit uses at most this many of the newest returns.
# A GARCH fit must reach this log-likelihood per bar, which is just under that of a standard normal.
LEAST_LIKELIHOOD = -math.log(2 * math.pi * math.e) / 2 - 0.01
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
NO_MODEL = '"no model" is the same forecast with just the usual return. A model has earned only its lead over that.'


def record(skill: Skill) -> dict[str, Any]:
    """Score the network and the baselines on the same forecasts, and return the scores as a JSON-ready dict.

    `centre` has each model's scores for the expected return, and `centre_notes` says how to read them. `spread` has
    each model's scores for the range, on `spread_symbols` only. Where GARCH has no fit, no model's range is scored, and
    `without_garch` counts those forecasts.
    """
    bars = skill.bars
    outcome = skill.outcome
    closes = skill.forecast.closes
    setup = skill.forecast.setup
    mean, ridge = mean_and_ridge(bars, setup.hyperparameters, setup.user_features)
    centres = {
        "network" if setup.model is None else "your model": skill.forecast.stored.expected,
        "no model": skill.forecast.stored.usual,
        "ridge": ridge,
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
    # Adding 0 × NaN blanks the cells that any model has no range for.
    common = outcome[:, columns] + 0 * sum(quantiles[0] for quantiles in spreads.values())
    return {
        "centre": centre,
        "centre_notes": [NO_MODEL],
        "spread": {name: score_spread(quantiles, common) for name, quantiles in spreads.items()},
        "spread_symbols": [bars.symbols[column] for column in columns],
        "without_garch": int(np.count_nonzero(np.isnan(spreads["GJR-GARCH-t"][0]) & ~np.isnan(outcome[:, columns]))),
    }


def ewma(close: Matrix, closes: int = 1) -> list[Matrix]:
    """Return the RiskMetrics quantiles of the return over `closes` bars: a `time × symbol` array for each of LEVELS.

    Returns are taken to be normal, with a variance that is an average of squared returns decaying by 0.94 a bar.
    """
    deviation = np.sqrt(ema(returns(close) ** 2, 32) * closes)
    return [deviation * quantile for quantile in NORMAL_QUANTILES]


def garch(bars: Bars, columns: Any, first: int, closes: int = 1) -> Matrix:
    """Return the quantiles of the return over `closes` bars by GJR-GARCH(1, 1), as `level × time × column`.

    The model has Student's t errors, and is fitted for each of `columns` on every other refit date of the network.
    Fits that would serve only rows before `first` are skipped. The quantiles are NaN until there are 100 returns, and
    wherever a fit failed.
    """
    quantiles = np.full((len(LEVELS), len(bars), len(columns)), np.nan)
    periods = [(refit, until) for refit, until in spans(refit_rows(bars)[::2], len(bars)) if until > first]
    for place, changes in enumerate(returns(bars.close[:, columns]).T):
        report("Fitting GARCH", place, len(columns))
        priced = np.flatnonzero(~np.isnan(changes))
        start = None
        for refit, until in periods:
            # These three count the symbol's own returns: those known at the refit, and those that the fit serves.
            known = np.searchsorted(priced, refit, "right")
            begin, end = np.searchsorted(priced, (refit, until))
            past = changes[priced[max(0, known - GARCH_BARS) : known]]
            if len(past) < 100 or not (deviation := past.std()) or begin == end:
                continue
            fit = _fit_garch(past / deviation, start)
            if fit is None and start is not None:
                fit = _fit_garch(past / deviation, None)
            if fit is None:
                start = None
                continue
            start = fit.params.to_numpy()
            path = _garch_quantiles(fit, changes[priced[known - 1 : end]] / deviation, closes)
            quantiles[:, priced[begin:end], place] = path[:, begin - known + 1 :] * deviation
    report("Fitting GARCH", len(columns), len(columns))
    return quantiles


def _garch_quantiles(fit: Any, changes: Matrix, closes: int) -> Matrix:
    """Run a fitted GJR-GARCH model forward, and return its forecast quantiles after each return, as `level × return`.

    `changes` starts with the last return that the model was fitted on, in the same units. Over several `closes` the
    expected variances are added up, and the return is taken to be normal.
    """
    centre, omega, alpha, gamma, beta, nu = fit.params.to_numpy()
    variance = np.asarray(fit.conditional_volatility)[-1] ** 2
    path = []
    for shock in (changes - centre).tolist():
        reaction = max(alpha + gamma, 0.0) if shock < 0 else alpha
        variance = omega + reaction * shock * shock + beta * variance
        path.append(variance)
    total = variances = np.array(path)
    for _ in range(closes - 1):
        variances = omega + (alpha + gamma / 2 + beta) * variances
        total = total + variances
    shape = fit.model.distribution.ppf(list(LEVELS), [nu]) if closes == 1 else NORMAL_QUANTILES
    return np.asarray(centre * closes + shape[:, None] * np.sqrt(total))


def _fit_garch(changes: Matrix, start: Any) -> Any:
    """Fit GJR-GARCH(1, 1) with Student's t to returns scaled to a deviation of 1, or return None if the fit fails.

    `start` holds the parameters for the optimiser to start from, or is None.

    The optimiser can report success far from any optimum, so a fit must also do about as well as a constant variance.
    """
    from arch import arch_model

    with warnings.catch_warnings(action="ignore"):
        model = arch_model(changes, p=1, o=1, q=1, dist="t", rescale=False)
        fit = model.fit(disp="off", show_warning=False, starting_values=start)
    sound = fit.convergence_flag == 0 and fit.loglikelihood / len(changes) >= LEAST_LIKELIHOOD
    return fit if sound else None
