"""The verdict on return series whose truth is known."""

import itertools

import numpy as np
import pytest

from bot.engine.statistics.summary import Basis
from bot.research.significance.verdict import sharpe_verdicts

DAILY = 0.01 / 252**0.5  # the mean that gives a Sharpe ratio of 1 to returns with a deviation of 1%


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


def verdicts_on(returns, pairs, periods=252, risk_free=0.0, **options):
    count = len(next(iter(returns.values())))
    return sharpe_verdicts(returns, pairs, Basis(count / periods, periods, risk_free / periods), **options)


def one(a, b, **options):
    return verdicts_on({"a": a, "b": b}, [("a", "b")], **options)[0]


def sharpe(returns, periods=252):
    return returns.mean() / returns.std(ddof=1) * periods**0.5


def test_an_edge_is_better_one_way_round_and_worse_the_other():
    plain, edge = noise(0, 2, 2520) + np.array([[0], [3 * DAILY]])
    better, worse = one(edge, plain), one(plain, edge)
    assert (better.verdict, worse.verdict) == ("better", "worse")
    assert better.difference == pytest.approx(sharpe(edge) - sharpe(plain))
    assert (better.low, better.high) == pytest.approx((-worse.high, -worse.low))
    assert better.sentence.startswith("a is better than b")


@pytest.mark.parametrize(("bars", "periods"), [(2520, 252), (400_000, 98_280)])
@pytest.mark.parametrize("correlation", [0, 0.95])
def test_the_interval_matches_the_formula_for_normal_returns(correlation, bars, periods):
    a, other = noise(1, 2, bars)
    verdict = one(a, correlation * a + (1 - correlation**2) ** 0.5 * other, periods=periods)
    jobson_korkie = 1.96 * (2 * (1 - correlation) * periods / bars) ** 0.5
    assert (verdict.high - verdict.low) / 2 == pytest.approx(jobson_korkie, rel=0.2)


def test_returns_that_run_in_streaks_widen_the_interval():
    a, b = (np.convolve(each, np.ones(9) / 3, "valid") for each in noise(2, 2, 5000))
    order = np.random.default_rng(0).permutation(len(a))
    streaky, shuffled = one(a, b), one(a[order], b[order])
    assert (streaky.high - streaky.low) / (shuffled.high - shuffled.low) == pytest.approx(3, rel=0.3)


def test_fat_tailed_noise_rarely_has_a_winner():
    markets = (np.random.default_rng(seed).standard_t(3, (2, 250)) * 0.005 for seed in range(300))
    assert 5 <= sum(one(a, b).verdict != "cannot tell" for a, b in markets) <= 22  # 15, give or take two deviations


def test_only_the_other_pairs_are_corrected_for_their_number():
    returns = dict(zip("abcde", noise(3, 5, 1000), strict=True))
    together = verdicts_on(returns, list(itertools.combinations(returns, 2)))
    alone = [one(returns[each.a], returns[each.b]) for each in together]
    widening = [(x.high - x.low) / (y.high - y.low) for x, y in zip(together, alone, strict=True)]
    assert [each.primary for each in together] == [True] + [False] * 9
    assert widening[0] == pytest.approx(1, abs=0.05)
    assert all(1.25 < each < 1.6 for each in widening[1:])  # Tukey's range gives 1.39


def test_the_data_it_asks_for_would_settle_it():
    a, b = noise(4, 2, 2520)
    verdict = one(a - a.mean() + 0.4 * DAILY, b - b.mean())
    assert verdict.verdict == "cannot tell"
    assert verdict.more_years == pytest.approx(2 * (1.96 / 0.4) ** 2 - 10, rel=0.4)
    assert "more years of data" in verdict.sentence


def test_the_risk_free_rate_counts_against_the_calmer_series():
    wild = noise(5, 2520) + DAILY
    assert one(wild / 10, wild).verdict == "cannot tell"
    assert one(wild / 10, wild, risk_free=0.05).verdict == "worse"


def test_the_seed_decides_the_draws():
    a, b = noise(6, 2, 500)
    assert one(a, b, seed=1) == one(a, b, seed=1) != one(a, b, seed=2)


SOME = noise(7, 300)


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (SOME, SOME, "identical"),
        (SOME, SOME / 2, "all but identical"),
        (SOME, SOME * 0, "do not vary"),
        (SOME * 0 + 0.001, SOME, "do not vary"),
        (SOME[:20] + 0.1, SOME[20:40], "40 more"),
        (SOME[:0], SOME[:0], "60 more"),
        (np.r_[0.01, np.zeros(299)], SOME, "too few bars"),
        (np.r_[SOME[1:] + 0.05, -1], SOME, "lost everything"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_cannot_be_tested_says_why(a, b, reason):
    verdict = one(a, b)
    assert (verdict.verdict, verdict.low) == ("cannot tell", None)
    assert reason in verdict.sentence


def test_an_untestable_pair_does_not_spoil_the_rest():
    a, b = noise(8, 2, 300)
    returns = {"a": a + 10 * DAILY, "b": b, "flat": b * 0, "once": np.r_[0.01, np.zeros(299)]}
    verdicts = verdicts_on(returns, [("a", "flat"), ("a", "once"), ("a", "b")])
    assert [each.verdict for each in verdicts] == ["cannot tell", "cannot tell", "better"]
