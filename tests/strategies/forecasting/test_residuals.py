from dataclasses import replace

import numpy as np
import pytest

from strategies.forecasting.factors import MONTH, YEAR, explained, factor_loadings
from strategies.forecasting.features import compute_features
from strategies.forecasting.residuals import NAMES, Market
from tests.markets import industries, rough_market


def test_factors_explain_what_the_leading_principal_components_do():
    bars = industries(0, rows=YEAR + MONTH + 1)
    moves = np.ascontiguousarray(bars.close[1:] / bars.close[:-1] - 1, np.float32)
    members = np.ones(moves.shape, bool)
    components = np.linalg.svd(moves[:YEAR])[2][:3]
    found = explained(moves, members, factor_loadings(moves, members, 0))
    np.testing.assert_allclose(found[YEAR:], moves[YEAR:] @ components.T @ components, atol=1e-3)


def test_a_residual_is_a_symbols_own_move_and_not_its_industrys():
    bars = industries(0)
    features = compute_features(bars, 0, since=400)
    inputs = Market.of(bars, 400).inputs(features)
    residual = inputs[:, NAMES.index("residual_1")].reshape(300, 24)
    moves = bars.close[400:] / bars.close[399:-1] - 1
    own = moves[:, 0] - moves[:, 3::3].mean(axis=1)
    assert np.corrcoef(residual[:, 0], own)[0, 1] > 0.95
    week = inputs[:, NAMES.index("residual_5")].reshape(300, 24)
    assert week[-1] == pytest.approx(residual[-5:].sum(axis=0) / 5**0.5, abs=1e-3)


@pytest.mark.parametrize("since", [300, 777, 1199])
def test_starting_late_gives_the_same_bits(since):
    bars = rough_market(3, rows=1200, symbols=12)
    bars = replace(bars, membership=np.random.default_rng(0).random((12, 12)).repeat(100, axis=0) < 0.8)
    late = Market.of(bars, since).inputs(compute_features(bars, 0, since))
    assert len(late)
    np.testing.assert_array_equal(late, Market.of(bars).inputs(compute_features(bars, 0))[-len(late) :])
