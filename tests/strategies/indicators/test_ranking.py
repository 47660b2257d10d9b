"""Ranking across symbols, some of which are shut, dead or not members."""

import numpy as np
import pandas as pd
import pytest

import bot
from data import InputError
from strategies import rank, returns, top_k
from strategies.loading import find
from strategies.targets import standing
from tests.markets import bars_of, rough_market
from tests.strategies.markets import coin_and_stock, members_on

nan = np.nan
DAYS = np.arange(120)
FALLING_COIN = coin_and_stock(100 * 0.99**DAYS, 100 * 1.01**DAYS)


def targets(strategy, bars):
    return find(strategy).plan(bars).targets


def best(bars):
    return top_k(returns(bars.close, 10), 1)


def test_rank_and_top_k():
    scores = [[3, 1, 2, nan], [1, 1, 5, 0], [nan] * 4, [nan, 4, nan, nan]]
    np.testing.assert_allclose(rank(scores), [[1, 0, 0.5, nan], [0.5, 0.5, 1, 0], [nan] * 4, [nan, 0.5, nan, nan]])
    np.testing.assert_array_equal(top_k(scores, 2), [[1, 0, 1, 0], [0.5, 0.5, 1, 0], [nan] * 4, [0, 1, 0, 0]])


@pytest.mark.parametrize(
    "strategy",
    [
        best,
        lambda bars: (rank(returns(bars.close, 10)) > 0.4) * 1.0,
        lambda bars: top_k(np.nan_to_num(returns(bars.close, 10), nan=-9), 1),
        lambda bars: top_k(bars.frame(returns(bars.close, 10))[["STOCK", "COIN"]], 1),
    ],
    ids=["top_k", "rank", "gaps filled", "labelled"],
)
def test_a_falling_coin_is_not_bought_while_a_rising_stock_is_shut(strategy):
    assert bot.backtest(strategy, FALLING_COIN, start="2024-01-17").fills["symbol"].tolist() == ["STOCK"]


@pytest.mark.parametrize("start", pd.date_range("2024-01-01", periods=7))
def test_a_coin_does_not_win_by_warming_up_first(start):
    bars = coin_and_stock(100 * 0.99**DAYS, 100 * 1.01**DAYS, start)
    result = bot.backtest(best, bars)
    assert result.fills["symbol"].tolist() == ["STOCK"]
    assert result.times[0] == bars.times[~np.isnan(bars.close[:, 1])][10]


@pytest.mark.parametrize(
    ("other", "first"),
    [
        (np.where(DAYS < 2, nan, 1), 10),
        (np.where((DAYS < 6) | (DAYS == 8), nan, 1), 10),
        (np.where(DAYS % 9, nan, 1), 40),
    ],
    ids=["a late listing", "a late listing with a gap", "one that seldom trades"],
)
def test_the_start_does_not_wait_for_everyone(other, first):
    assert bot.backtest(best, bars_of(freq="D", A=100 + DAYS, B=other)).first == first


def test_the_start_waits_only_for_a_warm_up_when_a_symbol_is_left_out_on_purpose():
    picks = top_k(returns(FALLING_COIN.close, 10) * [1, nan], 1, FALLING_COIN)
    assert np.isnan(picks[:14]).all()
    assert (picks[14:] == [1, 0]).all()


def test_outside_a_strategy_the_bars_can_be_given():
    scores = returns(FALLING_COIN.close, 10)
    assert (top_k(scores, 1, FALLING_COIN)[14:] == [0, 1]).all()
    assert (rank(scores, FALLING_COIN)[14:] == [0, 1]).all()
    with pytest.raises(InputError, match="shape"):
        rank(scores[1:], FALLING_COIN)


def test_a_stock_keeps_its_place_overnight():
    hours = np.arange(24 * 10)
    in_session = (hours % 24 >= 10) & (hours % 24 < 16)
    bars = bars_of(freq="h", COIN=100 * 0.999**hours, STOCK=np.where(in_session, 100 * 1.001**hours, nan))
    assert (targets(best, bars)[48:] == [0, 1]).all()


def test_a_score_that_is_withheld_on_purpose_is_not_carried():
    bars = bars_of(A=[1] * 4, B=[1, 1, nan, 1])
    scores = [[1, 2], [1, nan], [1, nan], [1, 2]]
    assert targets(lambda bars: top_k(scores, 1), bars).tolist() == [[0, 1], [1, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(("freq", "rows_a_day"), [("B", 1), ("6h", 4)])
def test_a_dead_symbol_gives_up_its_place_when_the_account_is_paid_for_it(freq, rows_a_day):
    rows = np.arange(60 * rows_a_day)
    bars = bars_of(freq=freq, A=100 * 1.001**rows, B=np.where(rows < 20 * rows_a_day, 100 * 1.01**rows, nan))
    result = bot.backtest(best, bars)
    paid = 49 * rows_a_day  # the thirtieth day without a bar
    assert result.targets[paid - 1 : paid + 1].tolist() == [[0, 1], [1, 0]]
    assert result.fills["symbol"].tolist() == ["B", "B", "A"]
    assert result.fills["time"].tolist()[1:] == [bars.times[paid], bars.times[paid + 1]]


def test_a_place_that_cannot_be_sold_is_not_given_away():
    bars = bars_of(A=[1] * 3, B=[1] * 3, C=[1, nan, 1])
    scores = [[1, 3, 2], [4, 3, nan], [4, 3, 2]]
    assert top_k(scores, 2, bars).tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("k", [1, 3])
def test_no_more_than_k_are_wanted_at_once_through_gaps_and_ties(seed, k):
    bars = rough_market(seed, rows=115, symbols=8)
    scores = np.round(returns(bars.close, 3), 1)
    picks = top_k(scores, k, bars)
    assert np.nansum(standing(picks, bars), axis=1).max() == pytest.approx(k)
    for rows in range(1, len(bars), 7):
        np.testing.assert_array_equal(top_k(scores[:rows], k, bars.head(rows)), picks[:rows])


def test_rank_is_that_of_the_last_scores():
    bars = rough_market(1, rows=115, symbols=8)
    scores = returns(bars.close, 3)
    places = pd.DataFrame(scores).ffill().rank(axis=1)[30:]
    np.testing.assert_allclose(targets(lambda bars: rank(scores), bars)[30:], (places - 1) / 7)


def test_only_members_compete():
    bars = members_on(bars_of(A=[1, 1], B=[2, 2], C=[3, 3]), C=slice(1, None))
    assert targets(lambda bars: top_k(bars.close, 1), bars).tolist() == [[0, 1, 0], [0, 0, 1]]
    np.testing.assert_array_equal(rank(bars.close, bars), [[0, 1, nan], [0, 0.5, 1]])


def test_scores_may_be_those_of_the_whole_universe():
    def coin_if_best(bars):
        return best(bars.universe)[:, bars.columns_in_universe]

    assert not targets(coin_if_best, FALLING_COIN.trading(["COIN"]))[14:].any()
