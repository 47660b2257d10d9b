from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.covariance import ledoit_wolf, shrunk_covariance

import bot
import data
from data import InputError
from strategies import above, hrp, inverse_volatility, min_variance, returns, risk_parity, target_volatility, top_k
from strategies.loading import find
from tests.markets import bars_of, from_returns, random_walks, rough_market
from tests.strategies.markets import coin_and_stock, members_on, with_outsider

EXAMPLES = Path(__file__).parents[3] / "examples"
each_weighting = pytest.mark.parametrize("weighting", [inverse_volatility, min_variance, risk_parity, hrp])


def correlated(symbols, rows=262, seed=0):
    """With 262 rows, the last is the first bar of January 2001."""
    rng = np.random.default_rng(seed)
    common = rng.normal(0, 0.006, (rows, 3)) @ rng.uniform(-0.3, 1.3, (3, symbols))
    return common + rng.normal(0, rng.uniform(0.004, 0.03, symbols), (rows, symbols))


def last_weights(weighting, moves, **options):
    return weighting(from_returns(moves), every="year", **options)[-1]


def window_of(moves, window=252):
    return moves[261 - window : 261]  # row 260 is 1 January 2001


def least_variance(covariance, cap):
    count = len(covariance)
    scaled = covariance / covariance.diagonal().mean()
    budget = {"type": "eq", "fun": lambda w: w.sum() - 1}
    options = {"bounds": [(0, cap)] * count, "constraints": budget, "tol": 1e-15, "options": {"maxiter": 1000}}
    return minimize(lambda w: w @ scaled @ w, np.full(count, 1 / count), jac=lambda w: 2 * scaled @ w, **options).x


def bisected(covariance, order):
    if len(order) == 1:
        return pd.Series(1.0, order)
    halves = order[: len(order) // 2], order[len(order) // 2 :]
    risks = []
    for half in halves:
        weights = 1 / covariance[half, half] / (1 / covariance[half, half]).sum()
        risks.append(weights @ covariance[np.ix_(half, half)] @ weights)
    parts = [bisected(covariance, half) * (1 - risk / sum(risks)) for half, risk in zip(halves, risks, strict=True)]
    return pd.concat(parts).sort_index()


@pytest.mark.parametrize(
    ("weighting", "first"), [(inverse_volatility, 2 / 3), (min_variance, 0.8), (risk_parity, 2 / 3), (hrp, 0.8)]
)
def test_two_unrelated_symbols_one_twice_as_volatile(weighting, first):
    moves = np.tile([[0.01, 0.02], [0.01, -0.02], [-0.01, 0.02], [-0.01, -0.02]], (70, 1))
    assert last_weights(weighting, moves, shrink=0) == pytest.approx([first, 1 - first])


@pytest.mark.parametrize(
    ("symbols", "window", "shrink"), [(3, 252, None), (25, 252, 0), (25, 252, 0.3), (60, 30, None)]
)
def test_weights_equal_those_of_scipy_and_scikit_learn(symbols, window, shrink):
    moves = correlated(symbols)
    recent = window_of(moves, window)
    covariance = ledoit_wolf(recent)[0] if shrink is None else shrunk_covariance(np.cov(recent.T), shrink)
    options = {"window": window, "shrink": shrink}
    inverse = covariance.diagonal() ** -0.5
    assert last_weights(inverse_volatility, moves, **options) == pytest.approx(inverse / inverse.sum())
    for cap in (1, 1.5 / symbols):
        weights = last_weights(min_variance, moves, max_weight=cap, **options)
        assert weights == pytest.approx(least_variance(covariance, cap), abs=1e-6)
    weights = last_weights(risk_parity, moves, **options)
    risks = weights * (covariance @ weights)
    assert weights.min() > 0 and weights.sum() == pytest.approx(1)
    assert risks / risks.sum() == pytest.approx(np.full(symbols, 1 / symbols))  # Only one such portfolio exists.
    order = leaves_list(linkage(np.sqrt(pdist(recent.T, "correlation") / 2), "ward", optimal_ordering=True))
    assert last_weights(hrp, moves, **options) == pytest.approx(bisected(covariance, order).to_numpy())


@each_weighting
def test_a_singular_covariance_still_gives_a_portfolio(weighting):
    moves = correlated(40)
    twins = np.column_stack([moves[:, 0], moves[:, 0], -moves[:, 0], moves[:, 1]])
    for weights in (last_weights(weighting, moves, window=10, shrink=0), last_weights(weighting, twins, shrink=0)):
        assert weights.sum() == pytest.approx(1)
        assert weights.min() >= 0


@each_weighting
def test_no_weight_passes_the_cap_and_what_does_not_fit_is_cash(weighting):
    weights = last_weights(weighting, correlated(10), max_weight=0.11)
    assert (weights.max(), weights.sum()) == pytest.approx((0.11, 1))
    assert last_weights(weighting, correlated(3), max_weight=0.2).tolist() == [0.2] * 3


def test_the_excess_over_the_cap_is_shared_in_proportion():
    moves = np.tile([[1, 2, 10, 30], [-1, -2, -10, -30]], (140, 1)) / 1000
    assert last_weights(inverse_volatility, moves, shrink=0, max_weight=0.4) == pytest.approx([0.4, 0.4, 0.15, 0.05])


@each_weighting
def test_among_and_members_give_the_weights_of_those_symbols_alone(weighting):
    bars = from_returns(correlated(5))
    alone = np.insert(weighting(bars.only(["S00", "S02", "S03", "S04"]))[-1], 1, 0)
    picks = pd.DataFrame({"S04": 1, "S03": True, "S02": 0.5, "S01": np.nan, "S00": 1}, bars.times)
    assert weighting(bars, picks).iloc[-1].to_numpy() == pytest.approx(alone)
    assert weighting(members_on(bars, S01=slice(100)))[-1] == pytest.approx(alone)


def test_it_holds_cash_while_nothing_is_picked_and_all_of_a_single_pick():
    bars = random_walks(0, 100, 2)
    picks = np.where((bars.times.month == 3)[:, None], [1, 0], 0)
    weights = bars.frame(hrp(bars, picks, window=20))
    assert weights.loc["2000-03"].drop_duplicates().to_numpy().tolist() == [[1, 0]]
    assert not weights.loc["2000-04"].to_numpy().any()


@each_weighting
def test_late_dead_and_frozen_symbols_get_nothing_but_one_with_gaps_is_held(weighting):
    close = from_returns(correlated(4)).close.copy()
    close[:200, 1] = close[200:, 2] = close[::7, 3] = close[-3:, 3] = np.nan
    bars = bars_of("2000-01-03", FROZEN=[5] * 262, **dict(zip(["WHOLE", "LATE", "DEAD", "GAPS"], close.T, strict=True)))
    weights = weighting(bars, among=above(bars.close, 0), window=100, every="day", max_weight=0.9)
    assert np.isnan(weights[:100]).all()
    assert (weights[-1] > 0).tolist() == [False, True, False, False, True]


def test_a_non_member_that_trades_on_weekends_changes_nothing():
    bars = from_returns(correlated(3, 150))
    both = with_outsider(bars, random_walks(1, 205, 1, freq="D"))

    def sized(bars):
        return bars.frame(target_volatility(risk_parity(bars, window=30, on="last"), bars, 0.05, 30, on="last"))

    pd.testing.assert_frame_equal(sized(both).loc[bars.times, list(bars.symbols)], sized(bars), check_freq=False)


@each_weighting
def test_is_causal_through_gaps_and_changes_of_members(weighting):
    bars = members_on(rough_market(3, rows=140), S0=slice(8, 100), S1=slice(30, None))

    def sized(bars):
        weights = weighting(bars, top_k(returns(bars.close, 5), 3), window=15, every="week", on="last")
        return target_volatility(weights, bars, 0.2, window=10)

    whole = find(sized).plan(bars)
    assert np.nanmax(whole.targets) > 0
    for rows in range(1, len(bars), 3):
        np.testing.assert_array_equal(find(sized).plan(bars.head(rows)).targets, whole.targets[:rows])


@pytest.mark.parametrize(("freq", "bars_a_year"), [("B", 252), ("D", 365)])
def test_target_volatility_scales_to_the_recent_volatility(freq, bars_a_year):
    moves = correlated(2, 200)
    bars = from_returns(moves, freq=freq)
    weights = np.tile([0.6, -0.2], (200, 1))
    row = np.flatnonzero(bars.times.month == 6)[0]
    volatility = np.std(moves[row - 62 : row + 1] @ weights[0], ddof=1) * bars_a_year**0.5
    assert target_volatility(weights, bars, 0.02)[row + 9] == pytest.approx(weights[0] * 0.02 / volatility)
    assert target_volatility(weights, bars, 1.5)[row] == pytest.approx([0.75, -0.25])
    assert target_volatility(weights, bars, 1.5, gross_limit=2)[row] == pytest.approx([1.5, -0.5])


def test_target_volatility_follows_a_change_of_weights_at_once_and_keeps_them_through_gaps():
    prices = random_walks(2, 200, 2).close
    bars = coin_and_stock(*prices.T)
    weights = np.where(np.isnan(bars.close), 0, 0.5)
    weights[170:, 0] = 0
    weights[175:] = np.nan
    scaled = target_volatility(weights, bars, 0.05)
    assert (scaled[100:, 1] > 0).all()
    assert scaled[169, 0] > 0 == scaled[170:, 0].max()
    assert scaled[170, 1] > scaled[169, 1]


def test_the_risk_parity_example_has_about_the_volatility_that_it_asks_for():
    result = bot.backtest(
        f"{EXAMPLES}/risk_parity.py:balanced", from_returns(correlated(6, 1500)), set={"yearly": 0.05}
    )
    assert result.equity.pct_change()[300:].std() * 252**0.5 == pytest.approx(0.05, rel=0.08)


def test_the_month_end_examples_equal_pandas():
    bars = data.load().only(["AAPL", "IBM", "MSFT"]).until("2012")
    close = bars.frame(bars.close)
    ends = close.groupby(close.index.to_period("M")).tail(1)
    faber = bars.frame(find(f"{EXAMPLES}/faber.py:faber").plan(bars).targets).loc[ends.index]
    np.testing.assert_allclose(faber[9:], (ends > ends.rolling(10).mean())[9:] / 3)
    year = close.pct_change(252).loc[ends.index, ["AAPL", "MSFT"]].dropna()
    dual = bot.backtest(f"{EXAMPLES}/dual_momentum.py:dual_momentum", bars, set={"bonds": "IBM"}).plan.targets
    expected = pd.get_dummies(year.idxmax(axis=1).where(year.max(axis=1) > 0, "IBM"))
    np.testing.assert_array_equal(bars.frame(dual).loc[year.index], expected[list(bars.symbols)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bars: hrp(bars.close), "hrp needs the bars"),
        (lambda bars: hrp(bars, [1, 0, 1]), r"among of shape \(50, 3\)"),
        (lambda bars: hrp(bars, ["S00"]), "among that are real numbers, not text"),
        (lambda bars: min_variance(bars, window=1), "min_variance needs a whole number of bars, at least 2"),
        (lambda bars: min_variance(bars, every="monthly"), "period"),
        (lambda bars: risk_parity(bars, shrink=2), "shrink is from 0 to 1"),
        (lambda bars: risk_parity(bars, max_weight=20), "max_weight is a share"),
        (lambda bars: target_volatility(bars.close, bars, 10), "0.1 for 10% a year"),
        (lambda bars: target_volatility(bars.close, bars, 0.1, gross_limit=0), "gross_limit is a number above 0"),
        (lambda bars: target_volatility([0.5, 0.5], bars, 0.1), "needs weights of shape"),
    ],
)
def test_bad_input_gets_one_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call(random_walks(0, 50))
