"""The flags that settle ambiguous dates and numbers apply to every table of a run, through every interface."""

import pandas as pd
import pytest

import bot
import data
from bot.paper.config.reading import read_config
from tests.commands import sinnbot

FLAGS = ("--date-order", "dmy", "--decimal", ",")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    closes = pd.Series(100, pd.bdate_range("2024-01-02", "2024-02-29", name="Date"), name="Close")
    closes.to_csv("A.csv")
    (tmp_path / "paid.csv").write_text("date;amount\n05/01/2024;1.500\n")
    (tmp_path / "members.csv").write_text("symbol;start;end\nA;03/01/2024;\n")
    (tmp_path / "level.csv").write_text("date;level\n04/01/2024;1.250\n")


@pytest.mark.parametrize("command", ["backtest hold ./A.csv", "paper replay hold ./A.csv --db replay.db"])
def test_on_the_command_line(command):
    ran = sinnbot(*command.split(), "--deposits", "paid.csv", "--slippage-bps", "0", "--json", *FLAGS)
    assert ran.json["final_equity"] == 101_500


def test_in_python():
    bars = data.load("./A.csv", date_order="dmy", decimal=",")
    result = bot.backtest("hold", bars, deposits="paid.csv", members="members.csv", series={"level": "level.csv"})
    assert result.rules.deposits == "2024-01-05=1500"
    assert result.bars.members[:3, 0].tolist() == [False, True, True]
    assert result.bars.series["level"][3, 0] == 1250


def test_in_the_config(tmp_path):
    config = tmp_path / "sinnbot.toml"
    config.write_text('date_order = "dmy"\ndecimal = ","\ndeposits = "paid.csv"\n[accounts.a]\nstrategy = "hold"\n')
    assert read_config(config).accounts["a"].rules.deposits == "2024-01-05=1500"
