"""`members`, through each command that judges a result."""

import pandas as pd
import pytest

import bot
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

BARS = random_walks(0, 500, 4)
MEMBERS = pd.DataFrame(
    {
        "symbol": ["S00", "S01", "S02"],
        "start": ["2000-01-01", "2000-01-01", "2001-03-01"],
        "end": [None, "2001-03-01", None],
    }
)


def test_the_keyword_and_the_flag_agree(tmp_path):
    MEMBERS.to_csv(tmp_path / "members.csv", index=False)
    flags = write_files(BARS, tmp_path / "prices"), "--members", tmp_path / "members.csv"
    result = bot.backtest("crossover", BARS, members=tmp_path / "members.csv")
    printed = sinnbot("backtest", "crossover", *flags, "--json", "--out", tmp_path / "page.html").json
    assert printed["final_equity"] == result.summary.final_equity
    assert set(result.fills["symbol"]) == {"S00", "S01", "S02"}
    assert "Up to 2 of the symbols at a time" in Page(tmp_path / "page.html").text


def test_equal_weight_takes_the_place_of_hold():
    found = bot.compare("crossover", BARS, members=MEMBERS)
    alone = bot.backtest("equal-weight", BARS, members=MEMBERS, start=found.first_result.times[0])
    assert "hold" not in found.all_results
    assert found.yardsticks["equal-weight"].summary == alone.summary
    assert found.all_verdicts[0].b == "equal-weight"
    share = found.statistics["crossover"]["exposure"] / alone.statistics["exposure"]
    assert found.same_exposure["crossover"].total_return == pytest.approx((1 + share * alone.returns).prod() - 1)


def test_the_default_strategies_have_it_too():
    assert list(bot.compare(BARS, members=MEMBERS).all_results) == ["neural", "rise-fall", "equal-weight", "vol-target"]


def test_a_sweep_is_judged_against_it():
    sweep = bot.sweep("crossover", BARS, {"fast": [3, 6]}, members=MEMBERS)
    walk = sweep.walk_forward
    alone = bot.backtest("equal-weight", BARS, members=MEMBERS, start=walk["start"])
    assert (walk["yardstick"]["name"], walk["yardstick"]["sharpe"]) == ("equal-weight", alone.summary.sharpe)
    assert "S03" not in set(sweep.walk_forward_result.fills["symbol"])
