"""What a result says of itself that its figures cannot show."""

import numpy as np
import pandas as pd
import pytest

import bot
import data
from tests.bot.report.reading import Page
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks, write_files

COMMANDS = ["backtest crossover", "compare --strategy crossover", "sweep crossover --grid fast=3,6"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weekly(years, symbols, dead=0):
    close = random_walks(0, 52 * years, symbols).close.copy()
    close[-20:, :dead] = np.nan
    return bars_of("2000-01-07", "W-FRI", **{f"S{j}": close[:, j] for j in range(symbols)})


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("dead", "times"), [(0, 1), (1, 0)])
def test_survivors_are_named_once_and_only_if_all_are(command, dead, times, tmp_path):
    arguments = [*command.split(), write_files(weekly(10, 12, dead), tmp_path / "prices")]
    ran = sinnbot(*arguments, "--out", "page.html")
    assert (ran.out + ran.err).count("survivors") == times
    assert Page(tmp_path / "page.html").text.count("are survivors") == times
    assert sum("survivors" in note for note in sinnbot(*arguments, "--json").json["notes"]) == times


def test_a_short_backtest_or_a_few_symbols_are_not_called_survivors():
    assert bot.backtest("hold", weekly(10, 12)).caveats
    assert not bot.backtest("hold", weekly(10, 3)).caveats
    assert not bot.backtest("hold", weekly(10, 12), start="2008").caveats


@pytest.mark.parametrize("command", ["backtest neural", "sweep neural --grid risk=0.1,0.2", "forecast"])
def test_every_test_of_the_network_says_that_it_was_tuned_on_the_sample(command, tmp_path):
    ran = sinnbot(*command.split(), "--end", "2003", "--out", "page.html")
    assert "tuned on this data" in " ".join(ran.out.split())
    assert "tuned on this data" in Page(tmp_path / "page.html").text


def test_a_list_that_loses_a_member_is_not_of_survivors():
    bars = weekly(10, 12)
    members = pd.DataFrame({"symbol": bars.symbols, "start": "2000-01-01", "end": None})
    assert bot.backtest("equal-weight", bars, members=members).caveats
    members.loc[0, "end"] = "2005-01-01"
    assert not bot.backtest("equal-weight", bars, members=members).caveats


@pytest.mark.parametrize("command", ["backtest hold", "compare --strategy hold"])
def test_many_notes_do_not_bury_the_result(command, tmp_path):
    close = random_walks(0, 200, 20).close.copy()
    close[-5:, 1:] = np.nan
    arguments = [
        *command.split(),
        write_files(bars_of(**{f"S{j}": close[:, j] for j in range(20)}), tmp_path / "prices"),
    ]
    shown, notes = sinnbot(*arguments).out, sinnbot(*arguments, "--json").json["notes"]
    assert 0 < shown.count("is stale") < 10 < sum("is stale" in note for note in notes)
    assert "Notes left out" in shown


def traded_in(volume):
    close = random_walks(0, 400, 2).close
    return bars_of(**{f"S{j}": {"close": close[:, j], "volume": volume} for j in range(2)})


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("volume", "said"), [(300, True), (1e9, False)])
def test_too_little_volume_is_said_first(command, volume, said, tmp_path):
    arguments = [*command.split(), write_files(traded_in(volume), tmp_path / "prices"), "--cash", 1e6]
    opening = " ".join(sinnbot(*arguments, "--out", "page.html").out.splitlines()[:8])
    printed, page = sinnbot(*arguments, "--json").json, Page(tmp_path / "page.html")
    assert ("large for the volume" in opening) == said
    assert ("large for the volume" in page.text.partition("Equity")[0]) == said
    assert bool(printed.get("liquidity_note") or printed.get("liquidity_notes")) == said


def test_other_strategies_were_not_tuned():
    assert not bot.backtest("crossover", data.load()).caveats
