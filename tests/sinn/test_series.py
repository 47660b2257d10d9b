"""Windows, scaling, and forecasting a series."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sinn


def test_windows_pair_each_run_with_what_follows():
    x, y = sinn.windows([1, 2, 3, 4, 5], 3)
    assert (x.tolist(), y.tolist()) == ([[1, 2, 3], [2, 3, 4]], [4, 5])
    with pytest.raises(ValueError, match="at least 4 values"):
        sinn.windows([1, 2, 3], 3)


def test_scaler_standardises_columns_and_only_shifts_constant_ones():
    scaler = sinn.Scaler.of([[1, 7], [5, 7]])
    assert_allclose(scaler.transform([[1, 7], [7, 9]]), [[-1, 0], [2, 2]])
    assert_allclose(scaler.inverse_transform([[2, 2]]), [[7, 9]])


@pytest.mark.parametrize("model", [sinn.Network([8, 16, 1]), sinn.Ensemble([8, 16, 2], 2, loss="student_t")])
def test_forecasts_a_trending_wave_beyond_the_levels_it_saw(model):
    t = np.arange(400)
    series = 1000 + 2 * t + 10 * np.sin(t / 3)
    forecaster = sinn.SeriesForecaster(model).fit(series[:200], schedule="cosine")
    assert_allclose([forecaster.forecast(series[:end]) for end in range(380, 400)], series[380:], atol=0.2)


def test_the_validation_tail_does_not_reach_the_scalers():
    series = np.random.default_rng(0).normal(size=104).cumsum()
    wild_tail = np.concatenate([series[:-20], series[-20:] * 50])

    def forecast(values):
        return sinn.SeriesForecaster(sinn.Network([4, 1])).fit(values, epochs=1, validation=0.2).forecast(series)

    assert forecast(wild_tail) == forecast(series)


def test_forecaster_refuses_what_it_cannot_do():
    with pytest.raises(sinn.NotFittedError):
        sinn.SeriesForecaster(sinn.Network([2, 1])).forecast([1, 2])
    with pytest.raises(ValueError, match="one number"):
        sinn.SeriesForecaster(sinn.Network([2, 3]))
