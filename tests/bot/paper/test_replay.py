"""`paper replay` runs the daemon's tick, and must equal `backtest`."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pytest

from bot.engine.result import simulate
from bot.engine.rules import Rules
from bot.paper.audit.checks import audit
from bot.paper.replay import replay
from bot.paper.settings import Settings
from bot.paper.store.journal import Journal
from tests.commands import sinnbot
from tests.markets import bars_of, random_walks, rough_market, write_files

FLIP = """
import numpy as np
from strategies import returns
def flip(bars):
    return np.sign(returns(bars.close, 5)) / 5
"""
RULES = [
    {},
    {"whole_shares": True, "cash": 3000, "min_fee": 1, "fee_bps": 3},
    {"stop_loss": 0.04, "trailing_stop": 0.06, "take_profit": 0.1, "cooldown": 3, "max_volume": 0.02},
    {"interest": 0.03, "halt_drawdown": 0.2, "max_position": 0.2, "max_exposure": 0.5},
]


def assert_equal_to_backtest(settings, bars, path, first=None):
    ours, theirs = replay(settings, bars, path, first), simulate(settings.strategy, bars, settings.rules, first)
    pd.testing.assert_frame_equal(ours.ledger, theirs.ledger, check_exact=True)
    pd.testing.assert_frame_equal(ours.trades, theirs.trades)
    assert np.array_equal(ours.cents, theirs.cents) and len(ours.fills)
    assert ours.statistics == theirs.statistics
    with Journal.visiting(path) as journal:
        (found,) = audit(journal).values()
    assert (found.faults, found.causes, found.first_difference) == ([], {}, None)


@pytest.mark.parametrize("strategy", ["rise-fall", "vol-target"])
@pytest.mark.parametrize("seed", range(len(RULES)))
def test_it_equals_the_backtest_through_splits_dividends_gaps_and_listings(tmp_path, strategy, seed):
    assert_equal_to_backtest(Settings(strategy, Rules(**RULES[seed])), rough_market(seed, rows=140), tmp_path / "r.db")


def test_shorts_and_flips_from_a_users_file(tmp_path):
    (tmp_path / "mine.py").write_text(FLIP)
    settings = Settings("mine.py:flip", Rules(short=True, borrow_fee=0.05, stop_loss=0.05), folder=tmp_path)
    assert_equal_to_backtest(settings, rough_market(7), tmp_path / "r.db", first=2)


def test_the_network_across_a_refit(tmp_path):
    settings = Settings("neural", Rules(whole_shares=True), {"members": 1})
    assert_equal_to_backtest(settings, rough_market(2, rows=560, symbols=2), tmp_path / "r.db", first=480)


@pytest.mark.parametrize("freq", ["h", "D", "W"])
def test_any_calendar(tmp_path, freq):
    assert_equal_to_backtest(Settings("crossover"), random_walks(1, 80, freq=freq), tmp_path / "r.db")


def test_an_interrupted_replay_resumes_where_it_stopped(tmp_path):
    bars, path, done = rough_market(1), tmp_path / "r.db", []

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay(Settings("rise-fall"), bars, path, progress=interrupt)
    result = replay(Settings("rise-fall"), bars, path, progress=lambda _, total: done.append(total))
    assert done[0] == len(bars) - 50
    assert result.statistics == simulate(result.strategy, bars, Rules()).statistics


def test_the_command_prints_what_backtest_does_and_guards_its_file(tmp_path):
    prices, db = write_files(rough_market(4, rows=80), tmp_path / "prices"), tmp_path / "r.db"
    flags = ["rise-fall", prices, "--set", "rise=0.03", "--whole-shares", "--trade", "S0,S2", "--start", "2024-02-01"]
    tables, page = ("fills", "equity", "trades", "ledger"), tmp_path / "r.html"
    ours, theirs = ([f"--{table}={tmp_path / table}.{whose}" for table in tables] for whose in ("ours", "theirs"))
    first = sinnbot("paper", "replay", *flags, *ours, "--json", "--db", db, "--out", page).json
    assert first.items() <= sinnbot("backtest", *flags, *theirs, "--json").json.items() and first["fills"]
    assert all((tmp_path / f"{each}.ours").read_text() == (tmp_path / f"{each}.theirs").read_text() for each in tables)
    assert "rise=0.03" in page.read_text()

    finished = db.read_bytes()
    assert sinnbot("paper", "replay", *flags, "--json", "--db", db).json == first
    for other in ["--cash", "5"], ["--end", "2024-03-01"], ["--set", "fall=0.1"]:
        refused = sinnbot("paper", "replay", *flags, *other, "--db", db)
        assert refused.code == 2 and "other settings or prices" in refused.err
    assert sinnbot("paper", "replay", *flags, "--db", db, "--fills", db).code == 2
    assert sinnbot("paper", "pause", "--db", db).code == 2
    assert db.read_bytes() == finished
    with contextlib.closing(sqlite3.connect(db)) as log:
        assert log.execute("SELECT count(*) FROM fills").fetchone() == (len(first["fills"]),)


def test_real_prices_as_they_traded(tmp_path, shared):
    flags = ["rise-fall", shared / "market/as_traded/quandl_wiki_2014.csv", "--whole-shares", "--json"]
    replayed = sinnbot("paper", "replay", *flags, "--db", tmp_path / "r.db").json
    assert replayed.items() <= sinnbot("backtest", *flags).json.items() and replayed["dividends"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nonesuch"], "Unknown strategy"),
        (["hold", "--set", "x=1"], "Unknown hold parameter"),
        (["hold", "missing.csv"], "No such file"),
        (["crossover", "--end", "2000-03-10"], "Too little history"),
    ],
)
def test_bad_input_is_one_message_and_leaves_no_file(tmp_path, arguments, said):
    ran = sinnbot("paper", "replay", *arguments, "--db", tmp_path / "r.db")
    assert ran.code == 2 and said in ran.err and not list(tmp_path.iterdir())


def test_an_account_is_closed_out_on_the_bar_that_wipes_it_out(tmp_path):
    (tmp_path / "mine.py").write_text("def levered(bars):\n    return bars.close * 0 + 4\n")
    settings = Settings("mine.py:levered", Rules(gross_limit=4), folder=tmp_path)
    bars = bars_of(A={"close": [100] * 5, "open": [100, 100, 72, 100, 100]})
    assert_equal_to_backtest(settings, bars, tmp_path / "r.db")
    assert simulate(settings.strategy, bars, settings.rules).summary.final_equity < -12_000
