"""A step function as users write it: compiled or not, right or wrong, in one process or several."""

import os
import subprocess

import numpy as np
import pytest

import bot
from data import InputError
from strategies import buy, flatten, per_bar, sma
from tests.commands import SINNBOT, sinnbot
from tests.markets import bars_of, random_walks, rough_market

FILE = """\
import math
from strategies import *

LIMIT = 0.99

def under(price):
    return price * LIMIT

def mine(bars, days: int = 5):
    return per_bar(step, average=sma(bars.close, days), rising=bars.close > lag(bars.close), days=days)

def step(bar, position, account):
    if not position.shares and not bar.rising:
        return buy(weight=0.2, limit_price=under(bar.close), good_for=bar.days)
    if position.shares and bar.close > bar.average:
        return flatten()
"""


@pytest.fixture
def saved(tmp_path):
    def save(old="", new=""):
        assert old in FILE
        (tmp_path / "mine.py").write_text(FILE.replace(old, new))
        return f"{tmp_path}/mine.py:mine"

    return save


def test_what_numba_cannot_compile_runs_as_python_with_the_same_result(saved):
    bars = rough_market(3)
    compiled = bot.backtest(saved(), bars)
    plain = bot.backtest(
        saved("    if position.shares and", "    if {'a': [1], 'b': 'c'} and position.shares and"), bars
    )
    assert plain.ledger.equals(compiled.ledger) and len(plain.fills) > 20
    assert not any("plain Python" in note for note in compiled.notes)
    assert "step ran as plain Python" in plain.notes[-1] and "line 15" in plain.notes[-1]


def test_an_edited_constant_or_helper_is_compiled_again(saved):
    bars = random_walks(1, 200)
    edits = ("", ""), ("LIMIT = 0.99", "LIMIT = 0.98"), ("price * LIMIT", "price * LIMIT * 0.995")
    assert len({bot.backtest(saved(*edit), bars).summary.final_equity for edit in edits}) == 3


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("under(bar.close)", "math.nan", 14, "a price must be a number above 0"),
        ("under(bar.close)", "-bar.close", 14, "a price must be a number above 0"),
        ("weight=0.2, ", "", 14, "either weight or shares"),
        ("weight=0.2", "weight=-0.2", 14, "not negative"),
        ("good_for=bar.days", "stop_loss_price=bar.close", 14, "stop-loss is on the wrong side"),
        ("good_for=bar.days", "take_profit_price=1", 14, "take-profit is on the wrong side"),
        ("good_for=bar.days", "at_close=True", 14, "takes no limit_price"),
        ("return buy(", "return sell(", 14, "--short"),
        ("price * LIMIT", "price / (LIMIT - LIMIT)", 7, "ZeroDivisionError"),
        ("bar.rising", "bar.risng", 13, "no attribute 'risng'"),
    ],
)
def test_a_mistake_is_one_message_with_the_line_the_time_and_the_symbol(saved, old, new, line, said):
    bars = bars_of(A=[np.nan] * 7, B=[10, 11, 12, 13, 12, 11, 10])
    with pytest.raises(InputError, match=rf"mine.py, line {line}: for B on 2024-01-05, .*{said}"):
        bot.backtest(saved(old, new), bars, check=False)


def test_a_step_must_return_an_order_or_nothing(saved):
    with pytest.raises(InputError, match=r"for A on 2024-01-05, it returned 0\.2, but must return buy"):
        bot.backtest(saved("return buy(", "return 0.2 or buy("), bars_of(A=[5, 4, 3, 2, 1, 1]))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("sma(bars.close, days)", "sma(bars.close[::-1], days)[::-1]", "its signal average for S0"),
        ("days=days)", "days=days, top=bars.close.max())", "its signal top is"),
        ("    return per_bar(", "    global LIMIT\n    LIMIT = 1 - 1 / len(bars)\n    return per_bar(", "outside its"),
    ],
)
def test_look_ahead_in_whatever_the_step_is_given_is_found(saved, old, new, said):
    with pytest.raises(InputError, match=f"looks ahead: .*{said}"):
        bot.backtest(saved(old, new), random_walks(1, 200))


@pytest.mark.parametrize(
    ("named", "said"), [({"close": 1}, "cannot name"), ({"x": np.ones((3, 7))}, "has shape"), ({"x": "a"}, "real")]
)
def test_a_bad_signal_is_named(named, said):
    with pytest.raises(InputError, match=said):
        bot.backtest(lambda bars: per_bar(lambda bar, position, account: None, **named), random_walks(1, 20))


def test_a_late_listing_is_asked_once_its_signals_are_ready():
    def always(bars):
        return per_bar(lambda bar, position, account: buy(shares=1, stop_price=bar.mean), mean=sma(bars.close, 2))

    result = bot.backtest(always, bars_of(A=[1, 2, 3, 4, 5], B=[np.nan, np.nan, 1, 2, 3]))
    assert result.times[0] == result.bars.times[1] and result.positions.iloc[-1].tolist() == [3, 1]


def test_each_candidate_of_a_sweep_equals_its_own_backtest(saved):
    strategy, bars, rules = saved(), rough_market(5, rows=300), {"deposit": 500, "max_positions": 3}
    search = bot.sweep(strategy, bars, {"days": range(2, 8), "stop_loss": [0.02, 0.5]}, **rules)
    for row in search.table.to_dict("records"):
        summary = bot.backtest(strategy, bars, set={"days": row["days"]}, stop_loss=row["stop_loss"], **rules).summary
        assert {name: row[name] for name in summary._fields} == pytest.approx(summary._asdict(), rel=1e-12)
    assert search.walk_forward_result.trades["entry_reason"].str.startswith("signal: average").all()


def test_a_step_that_captures_a_parameter_is_not_compiled_for_every_candidate():
    def inner(bars, size: float = 0.1):
        return per_bar(lambda bar, position, account: flatten() if position.shares else buy(weight=size))

    search = bot.sweep(inner, random_walks(1, 30), {"size": np.linspace(0.01, 0.3, 200)}, workers=1, check=False)
    assert search.table["final_equity"].nunique() == 200


def test_a_second_process_compiles_nothing(saved, tmp_path):
    limit = np.random.default_rng().uniform(0.9, 1)  # a step that no earlier run has left in the cache
    command = [SINNBOT, "sweep", saved("0.99", repr(limit)), "--grid", "days=2:9", "--end", "2001"]
    first, second = (subprocess.run(command, capture_output=True, text=True, env=os.environ) for _ in range(2))
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr and first.stdout == second.stdout != ""


def test_signals_shows_the_next_order_and_the_named_signals(saved):
    shown = sinnbot("signals", saved(), "--end", "2012-11-15", "--json").json["signals"]
    assert all({"average", "rising", "held"} <= each.keys() for each in shown)
    assert any(each["change"].startswith("buy") and "limit" in each["change"] for each in shown)
    assert sinnbot("signals", saved()).code == sinnbot("check", saved(), "--seconds", "0").code == 0
