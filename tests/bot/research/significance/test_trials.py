import shutil
import sqlite3
from pathlib import Path

import pytest

import bot
import data
from bot.research.significance import trials
from data import InputError
from tests.commands import sinnbot
from tests.markets import random_walks

FIRST_FORMAT = Path(__file__).with_name("trials-format-1.db")  # a sweep of three and `hold`, on the sample


def test_each_configuration_counts_once():
    bars = random_walks(1)
    bot.sweep("crossover", bars, grid={"fast": [2, 5, 9], "slow": [12, 20, 33]})
    bot.backtest("crossover", bars, set={"fast": 5, "slow": 20})
    bot.backtest("crossover", bars, set={"fast": 6, "slow": 20}, end="2002-01-01")
    bot.backtest("hold", random_walks(2))
    assert trials.tried(bars).count == 10
    assert [run["configurations"] for run in sinnbot("trials", "--json").json["runs"]] == [9, 1, 1, 1]
    assert "empty" in sinnbot("trials", "--clear").out
    assert trials.tried(bars).count == 0


def test_a_damaged_log_does_not_cost_the_result(home):
    (home / "trials.db").write_text("not a database, but long enough to be taken for one " * 9)
    assert sinnbot("backtest", "hold").code == 0
    assert "trials --clear" in sinnbot("trials").err


def test_a_log_of_the_first_format_still_counts(home):
    shutil.copy(FIRST_FORMAT, home / "trials.db")
    bars = data.load()
    assert trials.tried(bars).count == 4
    bot.backtest("rise-fall", bars, set={"rise": 0.1})
    bot.backtest("crossover", bars)
    assert trials.tried(bars).count == 5


def test_a_log_from_a_newer_version_is_left_alone(home):
    path = shutil.copy(FIRST_FORMAT, home / "trials.db")
    sqlite3.connect(path).execute("PRAGMA user_version = 2").connection.close()
    before = path.read_bytes()
    bot.backtest("crossover", data.load())
    with pytest.raises(InputError, match="newer"):
        trials.listing()
    assert path.read_bytes() == before
