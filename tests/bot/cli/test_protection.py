"""No output, of a command or of the daemon, may replace a file that is read or owned."""

import pytest

from bot.paper.config.reading import read_config
from data import InputError
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

CONFIG = 'sources = ["prices"]\ndeposits = "paid.csv"\npage = "{}"\n[accounts.a]\nstrategy = "mine.py:half"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paid.csv").write_text("date,amount\n2030-01-02,500\n")
    write_files(random_walks(1, rows=30), tmp_path / "prices")
    (tmp_path / "helper.py").write_text("WEIGHT = 0.1\n")
    (tmp_path / "mine.py").write_text("import helper\ndef half(bars):\n    return bars.close * 0 + helper.WEIGHT\n")
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [
        "sinnbot.db",
        "prices/../sinnbot.db",
        "sinnbot.db-journal",
        "sinnbot.secret",
        "sinnbot.toml",
        "prices/S00.csv",
        "helper.py",
        "paid.csv",
    ],
)
def test_the_page_cannot_replace_what_the_daemon_reads_or_owns(folder, page):
    (folder / "sinnbot.toml").write_text(CONFIG.format(page))
    with pytest.raises(InputError, match="Give `page` another file"):
        read_config(folder / "sinnbot.toml")


def test_no_output_replaces_a_trade_log(folder):
    (folder / "sinnbot.toml").write_text(CONFIG.format("prices/status.html"))
    for _ in range(2):
        assert sinnbot("paper", "once", "--config", folder / "sinnbot.toml").code == 0
    before = (folder / "sinnbot.db").read_bytes()
    ran = sinnbot("backtest", "hold", "--fills", folder / "sinnbot.db")
    assert (ran.code, "is a database" in ran.err) == (2, True)
    assert (folder / "sinnbot.db").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("backtest mine.py:half ./prices --fills", "helper.py"),
        ("backtest reads.py:half ./prices --fills", "weight.txt"),
        ("backtest hold --deposits paid.csv --equity", "link.csv"),
        ("backtest hold --series paid=paid.csv,delay=0 --trades", "paid.csv"),
        ("sweep neural --grid networks=a.npz,weight.txt --csv", "weight.txt"),
        ("paper replay hold ./prices --db weight.txt --fills", "weight.txt"),
    ],
)
def test_no_output_replaces_what_the_run_reads(folder, command, file):
    (folder / "weight.txt").write_text("0.1")
    (folder / "link.csv").hardlink_to("paid.csv")
    (folder / "reads.py").write_text(
        "import pathlib\nWEIGHT = float(pathlib.Path('weight.txt').read_text())\n"
        "def half(bars):\n    return bars.close * 0 + WEIGHT\n"
    )
    before = (folder / file).read_bytes()
    ran = sinnbot(*command.split(), file)
    assert (ran.code, "another file" in ran.err) == (2, True)
    assert (folder / file).read_bytes() == before


@pytest.mark.parametrize(
    "command", ["paper trades --csv", "paper trades --db sinnbot.db --csv", "backtest hold --fills"]
)
@pytest.mark.parametrize("file", ["prices/S00.csv", "paid.csv", "sinnbot.toml"])
def test_no_output_replaces_what_the_daemon_reads(folder, command, file):
    (folder / "sinnbot.toml").write_text(CONFIG.format(""))
    assert sinnbot("paper", "once").code == 0
    before = (folder / file).read_bytes()
    ran = sinnbot(*command.split(), file)
    assert (ran.code, "another file" in ran.err) == (2, True)
    assert (folder / file).read_bytes() == before


def test_no_output_goes_into_the_price_store(home):
    (home / "yahoo").mkdir()
    assert "price store" in sinnbot("backtest", "hold", "--fills", home / "yahoo" / "A.npz").err


def test_an_earlier_output_is_replaced(folder):
    (folder / "hold").mkdir()
    (folder / "hold/fills.csv").write_text("old")
    assert sinnbot("backtest", "hold", "./prices", "--decimal", ".", "--fills", "hold/fills.csv").code == 0
    assert "S00" in (folder / "hold/fills.csv").read_text()
