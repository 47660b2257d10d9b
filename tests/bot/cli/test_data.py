import json

import pytest
import requests
import yfinance
from typer.testing import CliRunner

from bot.cli.data import app
from tests.commands import sinnbot
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def yahoo():
    fake = FakeYahoo(ABC=chart([50, 51, 52], splits={2: 2}))
    yfinance.data.YfData(session=fake.session)  # the one session of the whole process
    return fake


def test_show_gives_closes_as_the_source_does(tmp_path):
    (tmp_path / "X.csv").write_text("Date,Close,Adj Close\n01/02/2024,10.5,5\n01/03/2024,11,5.5\n")
    assert "--date-order" in str(run("show", tmp_path).exception)
    shown = json.loads(run("show", tmp_path, "--date-order", "mdy", "--json").stdout)["symbols"]["X"]
    expected = {"bars": 2, "first": "2024-01-02", "last": "2024-01-03", "first_close": 10.5, "last_close": 11}
    assert expected.items() <= shown.items()


def test_show_says_how_a_file_was_read_and_what_is_suspect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "2024-01-02,10.5,5\n2024-01-03,10.5,0\n2024-01-04,0,5\n2024-01-05,10,5\n2024-01-08,10,5\n2024-02-05,5,5\n"
    (tmp_path / "[red]X.csv").write_text("Fecha,Cierre,Volumen\n" + rows)
    ran = run("show", "[red]X.csv")
    text = " ".join(ran.stdout.split())
    for said in "[red]X 5", "Cierre (close)", "line 4", "-50% on 2024-02-05", "2024-01-08 to 2024-02-05", "zero volume":
        assert said in text
    assert ran.exit_code == 0
    assert max(map(len, ran.stdout.splitlines())) <= 80


def test_show_says_that_it_is_the_sample():
    ran = run("show")
    assert "built-in sample" in ran.stderr
    assert "3,270" in ran.stdout


def test_fetch_keeps_what_it_can_and_fails_for_the_rest(yahoo):
    ran = run("fetch", "ABC", "NOPE", "--json")
    assert json.loads(ran.stdout)["symbols"]["ABC"]["first_close"] == 100
    assert "days old" in ran.stderr
    assert "Could not fetch NOPE" in str(ran.exception)


def test_no_network_is_one_plain_message(yahoo, monkeypatch):
    def unplugged(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setattr(yahoo.session, "send", unplugged)
    ran = sinnbot("backtest", "hold", "ABC")
    assert (ran.code, ran.out) == (2, "")
    assert ran.err == "Error: Could not fetch ABC: Yahoo cannot be reached; check the network.\n"
