import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bot
from data import InputError
from strategies import hold, rebalance
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks, write_files
from tests.strategies.markets import members_on

EXAMPLES = Path(__file__).parents[3] / "examples"
STRATEGIES = """
import numpy as np
import pandas as pd
from strategies import above, crossover, returns, sma, top_k

def tomorrow(bars):
    return pd.DataFrame(bars.close).shift(-1).to_numpy()

def shifted(bars):
    return above(tomorrow(bars), bars.close) / 3

def whole_mean(bars):
    return above(np.nanmean(bars.close, axis=0), bars.close) / 3

def centred(bars):
    return above(pd.DataFrame(bars.close).rolling(11, center=True, min_periods=1).mean(), bars.close) / 3

def next_open(bars):
    return (np.roll(bars.open, -1, axis=0) * 1.001 < np.roll(bars.close, -1, axis=0)) / 3

def dodges_crashes(bars):
    return np.where(tomorrow(bars) < bars.close * 0.955, 0, crossover(bars))

def once(bars):
    targets = crossover(bars)
    if len(bars) > 401:
        targets[400, 1] = (bars.close[401, 1] / bars.close[400, 1]) / 4
    return targets

REMEMBERED = []

def remembers(bars):
    if not REMEMBERED:
        REMEMBERED.append(shifted(bars))
    return REMEMBERED[0][: len(bars)]

def chatty(bars):
    print("thinking")
    return crossover(bars)

def greedy(bars):
    return crossover(bars) * 3

def unseeded(bars):
    return np.random.default_rng().random(bars.close.shape) / 3

def ranked(bars):
    return top_k(returns(bars.close, 20), 1)

def fussy(bars):
    assert len(bars) > 300
    return crossover(bars)

def sometimes(bars, peek: int = 0):
    return shifted(bars) if peek == 1 else crossover(bars)
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "mine.py").write_text(STRATEGIES)
    prices = write_files(random_walks(1, 600), tmp_path / "prices")
    return lambda command, name, *flags: sinnbot(*command.split(), f"{tmp_path}/mine.py:{name}", prices, *flags)


@pytest.mark.parametrize(
    "name", ["shifted", "whole_mean", "centred", "next_open", "dodges_crashes", "once", "remembers"]
)
def test_check_finds_the_leak(check, name):
    ran = check("check", name)
    assert ran.code == 1
    assert f"{name} looks ahead: its target for S0" in ran.out


def test_check_names_the_time_and_symbol(check):
    leak = check("check", "once", "--json").json["leak"]
    assert (leak["time"], leak["symbol"]) == (random_walks(1, 600).label(400), "S01")


@pytest.mark.parametrize("name", ["ranked", "fussy"])
def test_check_passes_an_honest_strategy(check, name):
    assert check("check", name, "--seconds", "0.5").code == 0


def test_check_tells_randomness_from_look_ahead(check):
    ran = check("check", "unseeded")
    assert (ran.code, "not repeatable" in ran.out) == (1, True)


@pytest.mark.parametrize("name", ["shifted", "whole_mean", "centred", "dodges_crashes", "remembers"])
@pytest.mark.parametrize("command", ["backtest", "signals", "compare --strategy hold --strategy"])
def test_a_leak_cannot_pass_as_a_result(check, command, name):
    ran = check(command, name)
    assert (ran.code, ran.out, "looks ahead" in ran.err) == (2, "", True)


def test_what_a_strategy_prints_stays_out_of_the_result(check):
    ran = check("backtest", "chatty", "--json")
    assert (ran.json["strategy"], ran.err.count("thinking")) == ("chatty", 1)


@pytest.mark.parametrize("command", ["signals", "check --seconds 0"])
def test_too_much_weight_is_refused_without_an_account_too(check, command):
    assert "gross weight" in check(command, "greedy").err
    assert check(command, "greedy", "--gross-limit", "3").code == 0


def test_filling_a_gap_from_after_it_is_a_leak():
    def backfills(bars):
        return np.tile(pd.DataFrame(bars.close).bfill().fillna(1).sum(axis=1).to_numpy()[:, None] / 1e4, 2)

    close = random_walks(1, 900, 2).close.copy()
    close[500:505, 1] = np.nan
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(backfills, bars_of(A=close[:, 0], B=close[:, 1]))


def test_choosing_when_to_rebalance_with_hindsight_is_a_leak():
    def chooses(bars):
        return rebalance(hold(bars), bars, "month" if len(bars) == 1000 else "year")

    with pytest.raises(InputError, match="looks ahead: it rebalances on 2000-02-01, but not when the bars after"):
        bot.backtest(chooses, random_walks(1))


@pytest.mark.parametrize(
    "knows",
    [lambda members: np.roll(members, -1, axis=0), lambda members: members[-1], lambda members: members.all(axis=0)],
    ids=["tomorrow's", "the last", "the survivors"],
)
def test_knowing_later_members_is_a_leak(knows):
    bars = members_on(random_walks(1, 300), S01=slice(200))
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(lambda bars: hold(bars) * knows(bars.members), bars)


def test_later_members_are_altered_as_well_as_removed():
    def sells_before_leaving(bars):
        leaving = np.zeros(bars.close.shape, bool)
        leaving[:-1] = ~bars.members[1:]
        return hold(bars) * ~leaving

    with pytest.raises(InputError, match=r"looks ahead.*are altered"):
        bot.backtest(sells_before_leaving, members_on(random_walks(1, 300)))


def test_the_quick_check_does_the_same_probes_however_slow_the_machine(monkeypatch):
    def lengths_seen():
        seen = []

        def watched(bars):
            seen.append(len(bars))
            return hold(bars)

        bot.backtest(watched, random_walks(1, 300))
        return seen

    at_leisure = lengths_seen()
    monkeypatch.setattr(time, "monotonic", itertools.count(step=60).__next__)
    assert lengths_seen() == at_leisure


def test_fixed_targets_come_with_a_warning():
    with pytest.warns(UserWarning, match="cannot be checked"):
        bot.backtest(lambda bars: np.zeros((1000, 3)), random_walks(1))


def test_a_sweep_checks_its_winner(check):
    ran = check("sweep", "sometimes", "--grid", "peek=0:2:1")
    assert (ran.code, "looks ahead" in ran.err) == (2, True)


def test_a_function_is_checked_too_unless_asked_not_to():
    def peek(bars):
        return (np.roll(bars.close, -1, axis=0) > bars.close) / 3

    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(peek, random_walks(1))
    assert bot.backtest(peek, random_walks(1), check=False).summary.sharpe > 5


@pytest.mark.parametrize(
    "name",
    [
        *("hold", "equal-weight", "rise-fall", "crossover", "vol-target", "neural"),
        *(
            f"{EXAMPLES}/{name}"
            for name in ("momentum.py:momentum", "mean_reversion.py:dip", "filtered_rule.py:filtered")
        ),
        *(f"{EXAMPLES}/{name}" for name in ("faber.py:faber", "risk_parity.py:balanced")),
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_built_ins_and_examples_pass_and_trade(name):
    assert sinnbot("check", name, "--end", "2004-12-31", "--seconds", "0.3", "--json").json["passed"]
    assert sinnbot("backtest", name, "--end", "2004-12-31", "--json").json["fills"]
