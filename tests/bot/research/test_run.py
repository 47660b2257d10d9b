"""A question has one answer, whether it comes from the command line, Python, a sweep or a paper account."""

import dataclasses
import functools
import importlib
import inspect
import shutil
import sys
import typing

import numpy as np
import pytest

import bot
import data
import strategies
from bot.paper.config.reading import read_config
from bot.research.significance import trials
from data import InputError
from strategies import above, sma
from strategies.forecasting.pretrained import SHIPPED_FILE
from tests.commands import sinnbot
from tests.markets import random_walks, rough_market, write_files

RULES = {rule.name: rule for rule in dataclasses.fields(bot.Rules)}
# Every value that the run tells a strategy moves its targets, so a value that is told wrongly shows.
STRATEGY = """
import numpy as np
from strategies import returns

def attentive(bars, days: int = 5, seed: int = 0, cost_bps: float = 0, impact_cash: float = 0):
    size = 0.5 + 0.1 * np.sin(seed + cost_bps + impact_cash)
    return (returns(bars.close, days) > 0) * size / len(bars.symbols)
"""


def draw(rule, rng, folder):
    """A value for a rule, from nothing but the rule's own declaration."""
    kinds, metavar = typing.get_args(rule.type) or [rule.type], rule.metadata.get("metavar", "")
    if bool in kinds:
        return True
    if "|" in metavar:
        return str(rng.choice(metavar.split("|")))
    if "low" in rule.metadata:
        low, high = max(rule.metadata["low"], 0), rule.metadata["high"]
        if rule.default:
            value = np.clip(rule.default * rng.uniform(0.7, 2), low, high)
        else:
            value = low + min(high, 10) * rng.uniform(0.05, 0.3)
        return int(np.ceil(value)) if int in kinds else round(float(value), 3)
    if rule.name == "deposits":
        (folder / "deposits.csv").write_text("date,amount\n2024-02-05,4000\n2024-03-05,-1500\n")
        return str(folder / "deposits.csv")
    raise AssertionError(f"Teach this test to draw a value for {rule.name}.")


def draw_rules(name, rng, folder):
    """The named rule and a few others, in a combination that is allowed."""
    for _ in range(20):
        names = {name, *rng.choice(list(RULES), 5).tolist()}
        rules = {each: draw(RULES[each], rng, folder) for each in sorted(names)}
        try:
            bot.Rules(**rules)
        except InputError:
            continue
        if rules.get("gross_limit", 1) >= 0.6:
            return rules
    raise AssertionError(f"No rules with {name} were allowed.")


def as_flags(settings):
    flags = {f"--{name.replace('_', '-')}": value for name, value in settings.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


def swept(strategy, bars, name, rules, **keywords):
    """The row of a sweep in which the named rule, if it can be swept, is an axis that overrides another value."""
    others = {each: value for each, value in rules.items() if each != name}
    try:
        return bot.sweep(strategy, bars, {name: [rules[name]]}, **others, **keywords).table.iloc[0]
    except InputError as error:
        assert "cannot be swept" in str(error)
        return bot.sweep(strategy, bars, {"days": [keywords["set"]["days"]]}, **rules, **keywords).table.iloc[0]


@pytest.mark.parametrize("name", RULES)
def test_random_settings_give_the_same_statistics_through_every_interface(name, tmp_path):
    rng = np.random.default_rng(list(name.encode()))
    prices = write_files(rough_market(int(rng.integers(100)), rows=60, symbols=3), tmp_path / "prices")
    (tmp_path / "mine.py").write_text(STRATEGY)
    strategy, bars = f"{tmp_path}/mine.py:attentive", data.load(prices)
    rules, days, seed = draw_rules(name, rng, tmp_path), int(rng.integers(2, 9)), int(rng.integers(9))
    keywords = {"set": {"days": days}, "seed": seed, "check": False}
    flags = [strategy, prices, f"--set=days={days}", f"--seed={seed}", "--no-check", "--json", *as_flags(rules)]

    result = bot.backtest(strategy, bars, **rules, **keywords)
    assert result.fill_count
    for command in ["backtest"], ["paper", "replay", f"--db={tmp_path}/replay.db"]:
        printed = sinnbot(*command, *flags).json
        assert {key: printed[key] for key in result.statistics} == result.statistics, (command, rules)
    compared = bot.compare([strategy], bars, **rules, **keywords).first_result
    assert compared.statistics == result.statistics
    (printed,) = sinnbot("sweep", *flags, f"--grid=days={days}").json["candidates"]
    for row in swept(strategy, bars, name, rules, **keywords), printed:
        summary = result.summary._asdict()
        assert {key: row[key] for key in summary} == pytest.approx(summary, rel=1e-9), rules


def test_interest_is_not_taken_for_skill_on_the_command_line(tmp_path):
    (tmp_path / "mine.py").write_text("def tenth(bars):\n    return bars.close * 0 + 0.1 / len(bars.symbols)\n")
    strategy = f"{tmp_path}/mine.py:tenth"
    result = bot.backtest(strategy, data.load(), interest=0.05)
    excess = result.returns - 0.05 * result.times.to_series().diff().dt.days[1:] / 365
    by_hand = excess.mean() / excess.std() * 252**0.5
    assert sinnbot("backtest", strategy, "--interest", 0.05, "--json").json["sharpe"] == pytest.approx(by_hand)
    assert sinnbot("backtest", strategy, "--interest", 0.05, "--risk-free", 0, "--json").json["sharpe"] > by_hand + 0.5


def test_a_sweep_over_interest_ranks_as_the_backtests_do():
    rows = sinnbot("sweep", "crossover", "--trade", "AAPL", "--grid", "interest=0.05,0", "--json").json["candidates"]
    bars = data.load().trading(["AAPL"])
    assert [row["interest"] for row in rows] == [0, 0.05]
    for row in rows:
        assert row["sharpe"] == pytest.approx(bot.backtest("crossover", bars, interest=row["interest"]).summary.sharpe)


def test_each_candidate_is_told_its_own_costs(tmp_path):
    (tmp_path / "mine.py").write_text(STRATEGY)
    strategy, bars = f"{tmp_path}/mine.py:attentive", random_walks(1, rows=200)
    grid = {"cash": [1000, 50_000], "days": [3, 4], "slippage_bps": [None, 20]}
    search = bot.sweep(strategy, bars, grid)
    equities = [
        bot.backtest(strategy, bars, set={"days": days}, cash=cash, slippage_bps=bps).summary.final_equity
        for cash in grid["cash"]
        for days in grid["days"]
        for bps in grid["slippage_bps"]
    ]
    assert sorted(search.table["final_equity"]) == sorted(equities)
    assert search.best_result.summary.final_equity == search.table["final_equity"][0]


NOTEBOOK = """
import functools
import numpy as np
from strategies import above

SHIFT, SETTINGS = 1, {"shift": 1}

def shifted(close, by):
    moved = np.roll(close, by, axis=0)
    moved[: max(by, 0)] = np.nan
    return above(close, moved) / 3

def helper(close):
    return shifted(close, 1)

class Signal:
    def __init__(self):
        self.by = 1

class Callable:
    def __call__(self, bars):
        return helper(bars.close)

def by_helper(bars):
    return helper(bars.close)

def by_constant(bars):
    return shifted(bars.close, SHIFT)

def by_dict(bars):
    return shifted(bars.close, SETTINGS["shift"])

def by_class(bars):
    return shifted(bars.close, Signal().by)

def by_parameter(bars, signal=by_helper):
    return signal(bars)

by_partial, by_object = functools.partial(by_helper), Callable()
"""
LEAKY_HELPER = "def helper(close):\n    return shifted(close, -1)"


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("by_helper", LEAKY_HELPER),
        ("by_partial", LEAKY_HELPER),
        ("by_object", LEAKY_HELPER),
        ("by_parameter", LEAKY_HELPER),
        ("by_constant", "SHIFT = -1"),
        ("by_dict", "SETTINGS['shift'] = -1"),
        ("by_class", "class Signal:\n    def __init__(self):\n        self.by = -1"),
    ],
)
def test_a_strategy_is_checked_again_when_anything_that_it_uses_is_redefined(name, edit):
    bars, notebook = random_walks(1, rows=200), {"__name__": "__main__"}
    exec(NOTEBOOK, notebook)
    assert bot.backtest(notebook[name], bars).fill_count
    exec(edit, notebook)
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(notebook[name], bars)


def test_a_module_that_a_strategy_imports_as_it_runs_is_part_of_it(tmp_path, monkeypatch):
    def importing(bars):
        import my_signals

        return my_signals.helper(bars.close)

    monkeypatch.syspath_prepend(tmp_path)
    bars = random_walks(1, rows=200)
    (tmp_path / "my_signals.py").write_text(NOTEBOOK)
    for _ in range(2):
        assert bot.backtest(importing, bars).fill_count
    (tmp_path / "my_signals.py").write_text(NOTEBOOK + LEAKY_HELPER)
    importlib.reload(sys.modules["my_signals"])
    with pytest.raises(InputError, match="looks ahead"):
        bot.backtest(importing, bars)
    del sys.modules["my_signals"]


def test_each_closure_is_a_trial_and_an_equal_one_is_not():
    def with_window(window):
        return lambda bars: above(bars.close, sma(bars.close, window)) / 3

    def given(bars, signal):
        return signal(bars)

    bars = random_walks(1, rows=200)
    for window in [*range(5, 15), 5, 6]:
        bot.backtest(with_window(window), bars)
    assert trials.tried(bars).count == 10
    for window in 5, 6, 7, 5:
        bot.backtest(functools.partial(given, signal=with_window(window)), bars)
    assert trials.tried(bars).count == 13


def takes_prices(function):
    return inspect.isfunction(function) and next(iter(inspect.signature(function).parameters), "") in (
        "values",
        "prices",
    )


@pytest.mark.parametrize("name", [name for name in strategies.__all__ if takes_prices(getattr(strategies, name))])
def test_an_indicator_takes_all_its_arguments_by_name(name):
    indicator, close = getattr(strategies, name), random_walks(1, rows=60).close
    first, *others = inspect.signature(indicator).parameters.values()
    given = {each.name: 3 if "int" in str(each.annotation) else close for each in others if each.default is each.empty}
    np.testing.assert_array_equal(indicator(**{first.name: close}, **given), indicator(close, **given))


@pytest.mark.parametrize("name", ["max_positions", "cooldown"])
def test_a_count_must_be_whole(name):
    bars = random_walks(1, rows=60)
    with pytest.raises(InputError, match=f"{name} must be a whole number"):
        bot.backtest("hold", bars, **{name: 1.9})
    with pytest.raises(InputError, match=f"{name} must be a whole number"):
        bot.sweep("hold", bars, {name: [1, 1.9]})


def test_a_file_of_networks_is_found_beside_the_config(tmp_path, monkeypatch):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    shutil.copy(SHIPPED_FILE, folder / "mine.npz")
    (folder / "sinnbot.toml").write_text('[accounts.a]\nstrategy = "neural"\nset = { networks = "mine.npz" }\n')
    monkeypatch.chdir(tmp_path)
    bars = random_walks(1, rows=80, start="2010-01-04")
    own = read_config(folder / "sinnbot.toml").accounts["a"].strategy.plan(bars).targets
    np.testing.assert_array_equal(own, bot.backtest("neural", bars).targets)


def test_a_replay_finds_the_file_of_networks_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    shutil.copy(SHIPPED_FILE, tmp_path / "mine.npz")
    monkeypatch.chdir(tmp_path)
    write_files(random_walks(1, rows=50, start="2010-01-04"), tmp_path / "prices")
    flags = "neural", "./prices", "--set", "networks=mine.npz", "--json"
    replayed = sinnbot("paper", "replay", *flags, "--db", "logs/replay.db").json
    assert replayed["final_equity"] == sinnbot("backtest", *flags).json["final_equity"]
    assert sinnbot("paper", "audit", "--db", "logs/replay.db").code == 0
