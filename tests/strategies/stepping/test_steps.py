"""A step function as users write it: compiled or not, right or wrong, in one process or several."""

import collections
import os
import subprocess

import numba
import numpy as np
import pytest

import bot
from data import InputError, load
from strategies import buy, flatten, per_bar, sell, sma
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
        ("weight=0.2", "100", 14, "as in weight=0.2"),
        ("weight=0.2", "weight=20", 14, "--gross-limit"),
        ("good_for=bar.days", "stop_loss_price=0.05", 14, "a fraction where a price belongs"),
        ("return buy(", "return 0.2 or buy(", 14, "it returned 0.2, but must return one order"),
        ("return buy(", "return flatten or buy(", 14, "it returned flatten without calling it"),
        ("return buy(", "return flatten(), buy(", 14, "it returned a tuple of 2, but"),
        ("price * LIMIT", "price / (LIMIT - LIMIT)", 7, "ZeroDivisionError"),
        ("bar.rising", "bar.risng", 13, "no attribute 'risng'"),
    ],
)
def test_a_mistake_is_one_message_with_the_line_the_time_and_the_symbol(saved, old, new, line, said):
    bars = bars_of(A=[np.nan] * 7, B=[10, 11, 12, 13, 12, 11, 10])
    with pytest.raises(InputError, match=rf"mine.py, line {line}: for B on 2024-01-05, .*{said}"):
        bot.backtest(saved(old, new), bars, check=False)


@pytest.mark.parametrize("obstacle", [None, {"a": []}])
def test_a_position_is_true_when_something_is_held(obstacle):
    def step(bar, position, account):
        flat = not position
        if obstacle is not None and not obstacle:
            return None
        if position:
            return flatten()
        return sell(shares=1) if flat else None

    result = bot.backtest(lambda bars: per_bar(step), bars_of(A=[10] * 5), short=True)
    assert result.fills["shares"].tolist() == [-1, 1, -1, 1] and bool(result.notes) == bool(obstacle)


def test_other_named_tuples_stay_true_in_compiled_code():
    other = collections.namedtuple("Position", "shares entry_price last_fill_price entries bars_held best_price")
    assert numba.njit(lambda each: 1 if each else 0)(other(0.0, 0.0, 0.0, 0, 0, 0.0)) == 1


def test_best_price_is_the_highest_since_the_entry_in_the_units_of_the_bar():
    def step(bar, position, account):
        if bar.close < 0.9 * position.best_price:
            return flatten()
        return None if position else buy(shares=10)

    closes = [200, 100, 120, 55, 53, 52, 52]  # halved by the split: 120, 110, 106
    bars = bars_of(A={"close": closes, "open": closes, "split": [1, 1, 1, 2, 1, 1, 1]})
    fills = bot.backtest(lambda bars: per_bar(step), bars, slippage_bps=0).fills
    assert fills[["shares", "price"]].to_numpy().tolist() == [[10, 100], [-20, 52], [10, 52]]


def test_an_order_that_turns_a_position_round_may_have_twice_the_weight():
    def step(bar, position, account):
        return sell(weight=2) if position.shares > 0 else None if position else buy(weight=1)

    result = bot.backtest(lambda bars: per_bar(step), bars_of(A=[100] * 4), short=True, slippage_bps=0)
    assert result.positions["A"].tolist() == [0, 1000, -1000, -1000]


def test_a_signal_with_no_number_is_named(saved):
    with pytest.raises(InputError, match="the signal average of mine is NaN on all 3 bars"):
        bot.backtest(saved(), bars_of(A=[1, 2, 3]))


def test_signals_and_reasons_have_the_close_in_the_units_of_the_signals(saved, tmp_path):
    prices = tmp_path / "A.csv"
    rows = [
        f"2024-01-{day:02},{close},{split}" for day, close, split in [(2, 100, 1), (3, 50, 2), (4, 50, 1), (5, 49, 1)]
    ]
    prices.write_text("\n".join(["date,close,split", *rows]))
    strategy = saved("days: int = 5", "days: int = 2")
    (shown,) = sinnbot("signals", strategy, prices, "--json").json["signals"]
    assert (shown["close"], shown["bar.close"], shown["average"]) == pytest.approx((49, 98, 99))
    (reason,) = bot.backtest(strategy, load(prices)).trades["entry_reason"]
    assert reason == "signal: average 100, rising no, bar.close 100"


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


def test_a_signal_with_one_value_a_symbol_is_never_taken_for_one_a_bar():
    def step(bar, position, account):
        return buy(shares=1) if bar.is_chosen > 0 and not position else None

    def chosen(bars):
        return per_bar(step, is_chosen=np.arange(3) % 2)

    assert bot.backtest(chosen, random_walks(0, rows=8)).fills["symbol"].tolist() == ["S01"]
    assert bot.backtest(chosen, random_walks(0, rows=3)).fills["symbol"].tolist() == ["S01"]

    def second_bar(bars):
        return per_bar(step, is_chosen=np.arange(len(bars)) % 2)

    assert bot.backtest(second_bar, random_walks(0, rows=3)).fills["symbol"].tolist() == ["S00", "S01", "S02"]
