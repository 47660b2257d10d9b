"""What the network has to beat. Each baseline is refitted on the network's own dates, on earlier bars only."""

import math
import warnings
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from bot.research.forecast.skill import Skill, score_centre, score_spread
from data.bars import Bars, Matrix
from sinnbot_runtime.progress import report
from strategies.forecasting.calibration import LEVELS
from strategies.forecasting.features import compute_features
from strategies.forecasting.inputs import compute_inputs
from strategies.forecasting.labels import compute_labels
from strategies.forecasting.pretrained import is_daily
from strategies.forecasting.residuals import Market
from strategies.forecasting.schedule import refit_rows, spans
from strategies.forecasting.training import Hyperparameters
from strategies.forecasting.walk_forward import Fit
from strategies.indicators.technical import ema, returns

RIDGE_PENALTY = 0.1  # per row
GARCH_SYMBOLS = 20  # it is fitted one symbol at a time, and slowly
GARCH_BARS = 10_000  # the newest, for each fit
LEAST_LIKELIHOOD = -math.log(2 * math.pi * math.e) / 2 - 0.01  # log, per bar: just under that of a standard normal
NO_MODEL = '"no model" is the same forecast with just the usual return. A model has earned only its lead over that.'
WEAK_RIDGE = 'Ridge does worse than "no change", as it tends to on little data, so a lead over it shows nothing.'


def record(skill: Skill) -> dict[str, Any]:
    """`centre` and `spread` hold each model's scores. Spreads are scored on `spread_symbols`, on the same cells.

    Where GARCH has no fit, no model's spread is scored. `without_garch` counts those forecasts.
    `centre_notes` say how to read the centres' scores.
    """
    bars, outcome, closes, setup = skill.bars, skill.outcome, skill.forecast.closes, skill.forecast.setup
    mean, fitted = mean_and_ridge(bars, setup.hyperparameters, setup.own)
    centres = {
        "network" if setup.model is None else "your model": skill.forecast.expected,
        "no model": without_a_model(bars, skill.forecast.fits) * closes,
        "ridge": fitted,
        "mean return": mean,
        "no change": mean * 0,
    }
    centre = {name: score_centre(expected, outcome) for name, expected in centres.items()}
    by_name = sorted(np.flatnonzero(skill.made.any(axis=0)), key=lambda column: bars.symbols[column])
    columns = by_name[:: max(1, math.ceil(len(by_name) / GARCH_SYMBOLS))]
    spreads = {
        "network": [quantile[:, columns] for quantile in skill.quantiles],
        "GJR-GARCH-t": list(garch(bars, columns, skill.first, closes)),
        "EWMA": ewma(bars.close[:, columns], closes),
    }
    common = outcome[:, columns] + 0 * sum(quantiles[0] for quantiles in spreads.values())
    return {
        "centre": centre,
        "centre_notes": [NO_MODEL, WEAK_RIDGE] if (centre["ridge"]["r2"] or 0) < 0 else [NO_MODEL],
        "spread": {name: score_spread(quantiles, common) for name, quantiles in spreads.items()},
        "spread_symbols": [bars.symbols[column] for column in columns],
        "without_garch": int(np.count_nonzero(np.isnan(spreads["GJR-GARCH-t"][0]) & ~np.isnan(outcome[:, columns]))),
    }


def without_a_model(bars: Bars, fits: Sequence[Fit]) -> Matrix:
    """The return that these fits expect of a bar if every model says nothing. It leans on the pretrained mean."""
    rows, usual = compute_features(bars.universe, 0, 0), np.full(bars.universe.close.shape, np.nan)
    for fit, span in zip(fits, spans([fit.row for fit in fits], len(bars)), strict=True):
        served = slice(*np.searchsorted(rows.row, span))
        usual[rows.row[served], rows.column[served]] = fit.usual_return(rows.volatility[served])
    return usual[:, bars.columns_in_universe]


def mean_and_ridge(bars: Bars, hyperparameters: Hyperparameters, own: Mapping[str, Matrix]) -> tuple[Matrix, Matrix]:
    """The pooled mean return so far, and a ridge regression on the network's inputs. Both are 0 until first fitted."""
    universe, closes = bars.universe, hyperparameters.closes
    inputs = compute_inputs(Market.of(universe), hyperparameters.window, own, 0, relative=is_daily(universe))
    rows = inputs.features
    labels = compute_labels(universe, rows, hyperparameters.horizon, closes)
    unit, (mean, fitted) = rows.volatility * closes**0.5, np.zeros((2, *universe.close.shape))
    width = rows.inputs.shape[1] + inputs.relative.shape[1] + 1
    gram, moment, total, since = np.zeros((width, width)), np.zeros(width), 0.0, -1

    def table(which: Any) -> Matrix:
        chosen = inputs.part(which)
        return np.column_stack([chosen.features.inputs, chosen.relative, np.ones(len(chosen.relative))])

    for refit, until in spans(refit_rows(universe), len(bars)):
        new = np.flatnonzero((since < labels.known) & (labels.known <= refit))
        x, y, since = table(new), labels.close[new], refit
        gram, moment, total = gram + x.T @ x, moment + x.T @ y, total + float(y @ unit[new])
        if count := gram[-1, -1]:
            penalty = np.diag([RIDGE_PENALTY * count] * (width - 1) + [0])
            served = slice(*np.searchsorted(rows.row, (refit, until)))
            cells = rows.row[served], rows.column[served]
            mean[cells] = total / count
            fitted[cells] = table(served) @ np.linalg.solve(gram + penalty, moment) * unit[served]
    columns = bars.columns_in_universe
    return mean[:, columns], fitted[:, columns]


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
