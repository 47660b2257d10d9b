import contextlib
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bot
import data
from bot.research.significance import trials
from data import InputError
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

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


def test_deleting_a_files_first_row_keeps_its_trials(tmp_path):
    path = write_files(random_walks(1, 3000, 1), tmp_path / "prices") / "S00.csv"
    swept = sinnbot("sweep", "crossover", path, "--grid", "fast=2:21", "--grid", "slow=30:220:10", "--json").json
    header, _, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *rows]))
    winner = [f"--set={name}={value}" for name, value in swept["best"].items()]
    again = sinnbot("backtest", "crossover", path, *winner, "--json").json
    assert again["trials"] == swept["trials"] == 400
    assert again["deflated_sharpe"] == pytest.approx(swept["deflated_sharpe"], abs=0.02)


CLOSES = random_walks(1, 3000, 5).frame(random_walks(1, 3000, 5).close)


@pytest.mark.parametrize(
    ("closes", "counted"),
    [
        pytest.param(CLOSES[2500:], True, id="the last two years"),
        pytest.param(CLOSES.drop(CLOSES.index[5:3000:50]), True, id="rows deleted"),
        pytest.param((CLOSES * 0.37).round(2), True, id="adjusted again"),
        pytest.param(CLOSES.mul(np.where(np.arange(3000) == 3, 1.2, 1), axis=0), True, id="an early price mended"),
        pytest.param(CLOSES.add_suffix("_COPY"), True, id="renamed"),
        pytest.param(CLOSES.iloc[:, 1:], True, id="a symbol dropped"),
        pytest.param(CLOSES.assign(NEW=random_walks(7, 3000, 1).close[:, 0]), True, id="a symbol added"),
        pytest.param(CLOSES.iloc[:, :1], False, id="one of the five"),
        pytest.param(random_walks(2, 3000, 5).frame(random_walks(2, 3000, 5).close), False, id="other prices"),
    ],
)
def test_trials_follow_the_prices_through_small_changes(closes, counted):
    bot.sweep("crossover", data.Bars.from_frames(dict(CLOSES)), {"fast": [2, 5, 9]})
    assert trials.tried(data.Bars.from_frames(dict(closes))).count == (3 if counted else 0)


def test_a_few_days_of_minute_bars_keep_their_trials_too():
    bars = random_walks(1, 5000, 1, freq="min")
    bot.sweep("crossover", bars, {"fast": [2, 5, 9]})
    assert trials.tried(bars.rows(slice(700, None))).count == 3


def test_another_list_of_members_is_another_trial():
    bars = random_walks(1)
    for joins in ("2001-01-01", "2002-01-01", "2002-01-01"):
        members = pd.DataFrame({"symbol": ["S00", "S01"], "start": ["2000-01-01", joins], "end": None})
        bot.backtest("crossover", bars, members=members)
    bot.backtest("crossover", bars.rows(slice(1, None)), members=members)
    bot.backtest("crossover", bars)
    assert trials.tried(bars).count == 3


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


def test_a_log_of_the_first_format_opens_whole_and_follows_trimmed_prices(home):
    def runs(path):
        with contextlib.closing(sqlite3.connect(path)) as log:
            return log.execute("SELECT * FROM runs").fetchall()

    path = shutil.copy(FIRST_FORMAT, home / "trials.db")
    before = runs(path)
    assert trials.tried(data.load().rows(slice(1, None))).count == 4
    assert trials.tried(random_walks(1)).count == 0
    assert runs(path) == before


def test_a_log_from_a_newer_version_is_left_alone(home):
    path = shutil.copy(FIRST_FORMAT, home / "trials.db")
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    bot.backtest("crossover", data.load())
    with pytest.raises(InputError, match="newer"):
        trials.listing()
    assert path.read_bytes() == before
