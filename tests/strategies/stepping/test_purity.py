"""A step knows nothing but its arguments, and does nothing but return."""

import textwrap

import pytest

import bot
from data import InputError
from strategies import buy, per_bar
from tests.markets import random_walks

BARS = random_walks(1, 60)
IMPORTS = """\
import collections, dataclasses, datetime, enum, functools, logging, math, random, re, sys, time, types
from random import gauss
from sys import stderr
import numba, numpy as np, pandas as pd
from strategies import *
"""


@pytest.fixture
def saved(tmp_path):
    def save(top="", setup="", body="", condition="True"):
        text = f"{IMPORTS}{top}\ndef mine(bars, size: float = 0.1):\n{textwrap.indent(setup, '    ')}\n"
        text += f"    def step(bar, position, account):\n{textwrap.indent(body, ' ' * 8)}\n"
        text += f"        if {condition} and not position:\n            return buy(weight=bar.size)\n"
        (tmp_path / "mine.py").write_text(f"{text}    return per_bar(step, size=size)\n# {tmp_path}\n")
        return f"{tmp_path}/mine.py:mine"

    return save


BOX = "class Box:\n    def get(self): return self.last"


@pytest.mark.parametrize(
    ("top", "setup", "future"),
    [
        ("", "kept = bars.frame(bars.close)", "kept.iloc[-1, 0]"),
        ("", "kept = bars.frame(bars.close).iloc[:, 0]", "kept.iloc[-1]"),
        ("", "kept = [{'a': {bars.close[-1, 0]}}]", "max(kept[0]['a'])"),
        ("", "kept = collections.deque(bars.close[:, 0])", "kept[-1]"),
        ("", "kept = np.array([[bars.close[-1, 0]], None], object)", "kept[0][0]"),
        ("", "kept = functools.partial(max, 0, bars.close[-1, 0])", "kept()"),
        ("", "def kept(*, last=bars.close[-1, 0]): return last", "kept()"),
        ("kept = {}", "kept['close'] = bars.close", "kept['close'][-1, 0]"),
        ("kept = []\n@functools.cache\ndef last(): return kept[0]", "kept[:] = bars.close[-1]", "last()"),
        (BOX, "kept = Box(); kept.last = bars.close[-1, 0]", "kept.get()"),
        (BOX, "Box.last = bars.close[-1, 0]; kept = Box().get", "kept()"),
    ],
)
def test_the_future_is_found_in_whatever_holds_it(saved, top, setup, future):
    with pytest.raises(InputError, match=r"mine (looks ahead|is not repeatable): (kept|last), .* per_bar by name"):
        bot.backtest(saved(top, setup, condition=f"{future} > bar.close"), BARS)


@pytest.mark.parametrize(
    ("setup", "name"), [("", "bars"), ("kept = {'all': bars}", "kept"), ("kept = (x for x in bars.close)", "kept")]
)
def test_the_bars_and_what_cannot_be_looked_into_are_refused(saved, setup, name):
    with pytest.raises(InputError, match=rf"uses {name}, .* per_bar by name.*\n +if {name} is"):
        bot.backtest(saved(setup=setup, condition=f"{name} is not None"), BARS, check=False)


PEAK = "class Peak:\n    high = 0\n    def see(self, x): self.high = max(self.high, x)\npeak = Peak()"


@pytest.mark.parametrize(
    ("top", "setup", "body", "said", "line"),
    [
        ("peak = 0", "", "global peak\npeak = bar.close", "changes peak, .*no memory", "peak = bar.close"),
        ("", "n = 0", "nonlocal n\nn += 1", "changes n, .*no memory", "n += 1"),
        ("def count():\n    global n\n    n = 1", "", "count()", "changes n", "n = 1"),
        ("S = {}", "", "S['in'] = 1\ndel S['in']", "changes S", "S['in'] = 1"),
        ("", "seen = []", "seen.append(1)\nseen.pop()", "changes seen", "seen.append(1)"),
        ("", "", "step.high = bar.close", "changes step", "step.high = bar.close"),
        (PEAK, "", "peak.see(bar.close)", "changes peak, .*no memory", "peak.see(bar.close)"),
        ("A = np.zeros(1)", "", "a = A\na[0] = bar.close", "changes A", "a = A"),
        ("", "", "x = np.random.rand()", "random numbers", "x = np.random.rand()"),
        ("", "", "x = gauss(0, 1)", "random numbers", "x = gauss(0, 1)"),
        ("", "rng = np.random.default_rng(1)", "x = rng.random()", "random numbers", "x = rng.random()"),
        ("", "", "x = time.time()", "clock", "x = time.time()"),
        ("", "", "x = datetime.date.today()", "clock", "x = datetime.date.today()"),
        ("", "", "x = pd.Timestamp.now()", "clock", "x = pd.Timestamp.now()"),
        ("", "", "import random", "top of the file", "import random"),
        ("", "", "if position:\n    flatten()", "thrown away", "flatten()"),
        ("", "", "sell(\n    weight=0.1\n)", "thrown away", "sell("),
        ("def leave(): return flatten()", "", "leave()", "thrown away", "leave()"),
    ],
)
def test_memory_chance_and_a_dropped_order_are_refused_with_the_line(saved, top, setup, body, said, line):
    strategy = saved(top, setup, body)
    for _ in range(2):  # the second run finds what the first left
        with pytest.raises(InputError, match=rf"mine failed at .*mine.py, line \d+: .*{said}") as caught:
            bot.backtest(strategy, BARS)
        assert str(caught.value).splitlines()[-1].strip() == line


def test_a_sweep_refuses_memory_too(saved):
    with pytest.raises(InputError, match="no memory"):
        bot.sweep(saved(PEAK, body="peak.see(-bar.close + 1e6)"), BARS, {"size": [0.1, 0.2]}, workers=1)


def test_a_variable_that_another_strategy_has_since_set_is_refused():
    size = 0.0

    def step(bar, position, account):
        return None if position else buy(weight=size)

    def small(bars):
        nonlocal size
        size = 0.1
        return per_bar(step)

    def large(bars):
        nonlocal size
        size = 0.2
        return per_bar(step)

    with pytest.raises(InputError, match=r"small failed at .*: size has changed since the strategy returned"):
        bot.compare(BARS, [small, large])


def test_constants_of_any_kind_printing_and_a_step_s_own_variables_are_allowed(saved, capsys):
    top = """
@dataclasses.dataclass
class Settings:
    least: float = 1.0
    @property
    def double(self): return 2 * self.least
    @classmethod
    def one(cls): return 1
class Side(enum.Enum):
    LONG = 1
Pair = collections.namedtuple("Pair", "a b")
half = numba.njit(lambda x: x / 2)
ALL = [Settings(), Side.LONG, Pair(1, 2), datetime.date(2020, 1, 1), re.compile("a"), pd.Series([1.0]), np.sqrt, abs]
ALL += [ALL, pd.DataFrame({"a": [1], "b": ["x"]}), pd.Timestamp("2020"), range(3), logging.getLogger("mine")]
size = random.Random()  # not the one in bar.size
"""
    body = """
own, total = {}, 0
own["a"] = [ALL[0].double, Settings.one(), ALL[5].iloc[0], ALL[2].a, ALL[9].loc[0, "a"], Side.LONG.value, half(2.0)]
def add(x):
    nonlocal total
    total += x
add(sum(own["a"]))
print("total", total)
print(bar.size, file=stderr)
"""
    result = bot.backtest(saved(top, body=body, condition="total == 8"), BARS)
    assert len(result.fills) == len(BARS.symbols) and "total 8" in capsys.readouterr().out
