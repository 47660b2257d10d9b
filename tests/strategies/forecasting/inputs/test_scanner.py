from dataclasses import replace

import numpy as np
import pytest

from strategies.forecasting.inputs.batch import RowGroups, joined
from strategies.forecasting.inputs.factors import MONTH, YEAR, Factors
from strategies.forecasting.inputs.scanner import BUILT_IN, Scanner
from tests.markets import industries, random_walks, rough_market


def inputs_of(bars, since=0):
    return joined(list(Scanner(bars).scan(bars, since=since))).table


def test_factors_explain_what_the_leading_principal_components_do():
    bars = industries(0, rows=YEAR + MONTH + 1)
    moves = np.ascontiguousarray(bars.close[1:] / bars.close[:-1] - 1, np.float32)
    period, place = np.indices(moves.shape).reshape(2, -1)
    exposures = Factors(24).advance(range(len(moves)), period, place, moves.ravel(), period >= 0)
    components = np.linalg.svd(moves[:YEAR])[2][:3]
    found = exposures.explained(moves.ravel(), RowGroups(period)).reshape(moves.shape)
    np.testing.assert_allclose(found[YEAR:], moves[YEAR:] @ components.T @ components, atol=1e-3)


def test_a_residual_is_a_symbols_own_move_and_not_its_industrys():
    bars = industries(0)
    inputs = inputs_of(bars, 400)
    residual = inputs[:, BUILT_IN.index("residual_1")].reshape(300, 24)
    moves = bars.close[400:] / bars.close[399:-1] - 1
    own = moves[:, 0] - moves[:, 3::3].mean(axis=1)
    assert np.corrcoef(residual[:, 0], own)[0, 1] > 0.95
    week = inputs[:, BUILT_IN.index("residual_5")].reshape(300, 24)
    assert week[-1] == pytest.approx(residual[-5:].sum(axis=0) / 5**0.5, abs=1e-3)


@pytest.mark.parametrize("since", [300, 777, 1199])
def test_starting_late_gives_the_same_bits(since):
    bars = rough_market(3, rows=1200, symbols=12)
    bars = replace(bars, membership=np.random.default_rng(0).random((12, 12)).repeat(100, axis=0) < 0.8)
    late = inputs_of(bars, since)
    assert len(late)
    np.testing.assert_array_equal(late, inputs_of(bars)[-len(late) :])


def test_a_shock_is_remembered_for_a_week_of_minutes():
    bars = random_walks(0, 10_300, 1, freq="min")
    volume = np.full(bars.close.shape, 100.0)
    volume[100] = 1e6
    shocks = inputs_of(replace(bars, traded=bars.traded.replacing(volume=volume)))[:, BUILT_IN.index("shock_year_ago")]
    assert 40 + shocks.argmax() == 100 + 7 * 24 * 60 - 1  # the bar before it is due again
