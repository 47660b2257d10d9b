"""The status page is written after every tick, so it must never be a file that the daemon needs."""

import pytest

from bot.paper.config.reading import read_config
from data import InputError
from tests.commands import sinnbot
from tests.markets import random_walks, write_files

CONFIG = 'sources = ["prices"]\npage = "{}"\n[accounts.a]\nstrategy = "mine.py:half"\n'


@pytest.fixture
def folder(tmp_path):
    write_files(random_walks(1, rows=30), tmp_path / "prices")
    (tmp_path / "helper.py").write_text("WEIGHT = 0.1\n")
    (tmp_path / "mine.py").write_text("import helper\ndef half(bars):\n    return bars.close * 0 + helper.WEIGHT\n")
    return tmp_path


@pytest.mark.parametrize("page", ["sinnbot.db", "prices/../sinnbot.db", "sinnbot.toml", "prices/S00.csv", "helper.py"])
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
