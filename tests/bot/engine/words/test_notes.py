"""Weight that a strategy gives to non-members is dropped, and every kind of run says how much."""

import logging

import numpy as np
import pandas as pd

import bot
from tests.bot.paper.world import World, lively
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

MEMBERS = pd.DataFrame({"symbol": ["S00", "S01", "S02"], "start": "1999-01-01", "end": None})
EVERYONE = "def everyone(bars, spare=0):\n    return bars.close * 0 + 0.25\n"


def dropped(notes):
    return [note for note in notes if "given to non-members" in note]


def test_the_note_has_the_average_and_the_most_while_the_account_is_open():
    bars = random_walks(1, rows=100, symbols=4)
    targets = np.full((100, 4), np.nan)
    targets[0] = 0.25, 0, 0, 0.75
    targets[50] = 0.25, 0, 0, -0.2
    targets[75] = 0.25, 0, 0, 0
    result = bot.backtest(lambda _: targets, bars, members=MEMBERS, start=bars.times[50], check=False)
    assert "10.0% on average, and up to 20.0%" in dropped(result.notes)[0]


def test_a_strategy_that_picks_among_members_gets_no_note():
    assert not dropped(bot.backtest("equal-weight", random_walks(1, rows=100, symbols=4), members=MEMBERS).notes)


def test_every_command_says_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(random_walks(1, rows=900, symbols=4), tmp_path / "prices")
    MEMBERS.to_csv("members.csv", index=False)
    (tmp_path / "mine.py").write_text(EVERYONE)
    run = "mine.py:everyone", "prices/", "--members", "members.csv"
    for command in (
        ["backtest", *run],
        ["signals", *run],
        ["sweep", *run, "--grid", "spare=0,1"],
        ["compare", "--strategy", *run, "--out", "report.html"],
        ["paper", "replay", *run, "--start", "2003-06-01", "--db", "replay.db"],
    ):
        assert "A weight of 25.0%" in dropped(sinnbot(*command, "--json").json["notes"])[0]


def test_a_paper_account_logs_it_with_the_decision(tmp_path, caplog):
    (tmp_path / "members.csv").write_text("symbol,start,end\nS0,2020-01-01,\nS1,2020-01-01,\n")
    (tmp_path / "mine.py").write_text(EVERYONE)
    world = World(tmp_path, lively(1, 30), 'members = "members.csv"\n[accounts.main]\nstrategy = "mine.py:everyone"\n')
    with caplog.at_level(logging.INFO, "bot.paper"):
        world.evening(29)
    assert dropped(caplog.messages)[0].startswith("main: A weight of 25.0% was given")
