import numpy as np
import pytest

import bot
from bot.research import monte_carlo as simulation
from data import InputError
from tests.commands import sinnbot
from tests.markets import from_returns, random_walks, write_files


def held(returns, freq="B", **rules):
    return bot.backtest("hold", from_returns(returns[:, None], freq=freq), slippage_bps=0, **rules)


def steady(rows=600):
    """Returns so small that only deposits and withdrawals move the account."""
    return np.random.default_rng(0).normal(0, 1e-6, rows)


def test_the_ninety_percent_range_holds_the_outcome_nine_times_in_ten(monkeypatch):
    """Without doubt about the mean it would be 82%. Each known history is tried against many futures."""
    monkeypatch.setattr(simulation, "PATHS", 1000)
    monkeypatch.setattr(simulation, "FAN_ROWS", 2)
    rng = np.random.default_rng(0)
    futures = 100_000 * np.prod(1 + rng.normal(0.0003, 0.01, (2000, 1305)), axis=1)
    inside = []
    for seed in range(100):
        final = bot.monte_carlo(held(rng.normal(0.0003, 0.01, 2610)), years=5, seed=seed).final_equity
        inside.append(np.mean((final[5] < futures) & (futures < final[95])))
    assert 0.87 < np.mean(inside) < 0.93


def test_blocks_keep_the_returns_memory():
    shocks = np.random.default_rng(0).normal(0, 0.003, 3000)
    trending = np.convolve(shocks, np.ones(4), "same")
    widths = [
        np.log(final[95] / final[5])
        for returns in (trending, np.random.default_rng(0).permutation(trending))
        for final in [bot.monte_carlo(held(returns), years=1).final_equity]
    ]
    assert widths[0] / widths[1] == pytest.approx(2, rel=0.2)


def test_the_chance_of_a_drawdown_is_that_of_fresh_paths_whatever_is_withdrawn():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 1, 8000)
    returns = 0.01 * (returns - returns.mean()) / returns.std()
    paths = np.cumprod(1 + rng.normal(0, 0.01, (4000, 261)), axis=1)
    falls = 1 - (paths / np.maximum.accumulate(paths.clip(1), axis=1)).min(axis=1)
    for deposit in 0, -5000:
        outcomes = bot.monte_carlo(held(returns, deposit=deposit), years=1)
        assert outcomes.chance_of_drawdown(0.2) == pytest.approx(np.mean(falls >= 0.2), abs=0.04)


@pytest.mark.parametrize("freq", ["B", "W", "ME", "MS"])
def test_each_deposit_arrives_once_on_bars_of_any_length(freq):
    outcomes = bot.monte_carlo(held(steady(200), freq, deposit=100), years=2)
    assert outcomes.deposited == 2400
    assert outcomes.final_equity[50] == pytest.approx(102_400, abs=30)
    assert outcomes.chance_of_running_out == 0


def test_withdrawals_run_the_account_out_when_they_exceed_it():
    result = held(steady(), deposit=-4500)
    assert bot.monte_carlo(result, years=1.5).chance_of_running_out == 0
    outcomes = bot.monte_carlo(result, years=2)
    assert (outcomes.chance_of_running_out, outcomes.final_equity[95]) == (1, 0)


def test_paths_that_ran_out_are_not_said_to_end_above_zero():
    assert "nearly all 2-year paths end with nothing" in bot.monte_carlo(held(steady(), deposit=-4500), 2).sentence
    assert "half end with nothing" in bot.monte_carlo(held(steady() * 1e4, deposit=-4500), 2).sentence


def test_anything_but_a_result_is_refused():
    with pytest.raises(InputError, match="not a Series"):
        bot.monte_carlo(held(steady()).equity)


def test_only_the_dated_deposits_after_the_backtest_are_paid():
    result = held(steady(), deposits={"2000-06-01": 7000, "2002-12-02": 500, "2030-01-01": 9})
    assert bot.monte_carlo(result, years=1).deposited == 500


def test_the_command_is_repeatable_equals_python_and_warns_of_selection(tmp_path):
    bars = random_walks(0)
    command = "monte-carlo", "hold", write_files(bars, tmp_path / "prices"), "--years", 1, "--drawdown", 0.15
    printed = sinnbot(*command, "--seed", 3, "--json").json
    outcomes = bot.monte_carlo(bot.backtest("hold", bars), years=1, seed=3)
    assert printed["final_equity"] == {str(each): outcomes.final_equity[each] for each in (5, 25, 50, 75, 95)}
    assert printed["chance_of_drawdown"] == {"0.15": outcomes.chance_of_drawdown(0.15)}
    assert sinnbot(*command, "--json").json["final_equity"] != printed["final_equity"]
    assert "picked from many" in sinnbot(*command, "--out", tmp_path / "range.html").out
    assert "picked from many" in (tmp_path / "range.html").read_text()


@pytest.mark.parametrize(
    ("rows", "years", "words"),
    [(40, 1, "Too little"), (100, 5, "Too little"), *((600, n, "years must") for n in (0, -1, 1e9, np.nan, "x"))],
)
def test_too_short_a_history_or_absurd_years_are_refused(rows, years, words):
    with pytest.raises(InputError, match=words):
        bot.monte_carlo(held(steady(rows)), years=years)


def test_a_backtest_that_took_no_risk_is_refused():
    with pytest.raises(InputError, match="took no risk"):
        bot.monte_carlo(bot.backtest(lambda bars: bars.close * 0, random_walks(0)))
