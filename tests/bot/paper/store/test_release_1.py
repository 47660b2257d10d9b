"""Logs that release 1.0.0 wrote, with orders still open, on the generated prices below."""

import gzip
import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from bot.paper.store.journal import Journal
from data.history import MONEY, SPLIT
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively
from tests.commands import sinnbot
from tests.data.prices import saved, walk, with_adjusted_close

FIXTURES = Path(__file__).with_name("release_1")
LIVELY = RISE_FALL.replace("0.02", "0.005")


def inherited(folder):
    """After the evenings of rows 10 to 63. S0 split on row 14, which was listed two bars late and never booked."""
    world = World(folder, lively(8, 70, dividends=0.05), LIVELY + HOLD.replace("main", "hold"))
    world.values[14:, 0, MONEY] /= 2
    world.values[14, 0, SPLIT] = 2
    world.log.write_bytes(gzip.decompress((FIXTURES / "built-in.db.gz").read_bytes()))
    return world


def test_open_orders_fill_and_the_audit_names_the_upgrade(tmp_path):
    world = inherited(tmp_path)
    waiting = world.sql("SELECT id FROM order_status WHERE status = 'recorded'")
    assert waiting and not world.audit().faults and "1.0.0" in world.audit().causes["upgrade"]
    assert world.live(range(64, 70)) == {}
    assert set(waiting) <= set(world.sql("SELECT order_id FROM fills WHERE time = ?", world.label(64)))
    assert "sinnbot from 1.0.0" in str(world.alerts)
    for account in "main", "hold":
        assert not world.audit(account).faults and "upgrade" in world.audit(account).causes


def test_the_first_tick_mends_the_split_that_was_never_booked(tmp_path):
    world = inherited(tmp_path)
    (before,) = world.sql(
        "SELECT sum(shares) FROM fills WHERE account = 'hold' AND symbol = 'S0' AND time < '2024-01-22'"
    )
    equity = world.equity("hold")
    assert world.evening(64) == {}
    # The account was flattened on row 61, so what it lacked is those shares' worth then, and their dividends.
    assert world.equity("hold") - equity == pytest.approx(before[0] * world.values[62, 0, 0], rel=0.05)
    world.live(range(65, 70))
    assert not world.audit("hold").faults and not world.audit().faults


def test_a_kill_at_any_moment_of_the_upgrade_loses_nothing(tmp_path):
    plain, rng = inherited(tmp_path / "plain"), random.Random(0)
    began = time.monotonic()
    with Journal.owning(plain.log):
        span = time.monotonic() - began
    plain.live([64, 65])
    for run in range(6):
        world = inherited(tmp_path / str(run))
        if not (child := os.fork()):
            try:
                world.evening(64)
            finally:
                os._exit(0)
        time.sleep(rng.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        world.live([64, 65])
        assert world.books() == plain.books()


def test_orders_that_are_open_at_alpaca_are_followed_and_booked_once(tmp_path, alpaca):
    world = World(tmp_path, lively(3, 20), LIVELY, alpaca)
    world.log.write_bytes(gzip.decompress((FIXTURES / "alpaca.db.gz").read_bytes()))
    vars(alpaca).update(json.loads((FIXTURES / "alpaca.json").read_text()))
    waiting = {(order["client_order_id"],) for order in alpaca.working()}
    assert world.live(range(15, 20)) == {} and not world.audit().faults
    assert waiting and waiting <= set(world.sql("SELECT order_id FROM fills"))
    assert world.holdings() == {symbol: shares for symbol, shares in alpaca.positions.items() if shares}


@pytest.mark.parametrize("corrects", [False, True], ids=["left alone", "paper correct"])
@pytest.mark.parametrize(("name", "last"), [("adjusted-close", 30), ("adjusted-close-upgraded", 46)])
def test_a_symbol_stored_at_its_adjusted_close_moves_to_traded_prices_once(tmp_path, name, last, corrects):
    """The account bought A and B on row 11. Release 2.0.0 upgraded the second log, and went on scaling A's bars."""
    world = World(tmp_path, lively(1, 1), HOLD)
    world.log.write_bytes(gzip.decompress((FIXTURES / f"{name}.db.gz").read_bytes()))
    a = with_adjusted_close(walk(60), [0.01 * (row in (5, 15, 45)) for row in range(60)], 0.8)
    b = walk(60, seed=1).assign(dividend=[1.0 * (row in (15, 45)) for row in range(60)], split=1.0)
    shares, wealth = world.holdings()["A"], world.equity()

    def evening(row):
        saved(world.prices, A=a[: row + 1], B=b[: row + 1])
        if corrects:
            world.state("source")
        assert world.wake() == {} and not world.audit().faults

    evening(last)
    assert (world.holdings()["A"], world.equity()) == (shares, wealth)
    evening(last + 1)
    day = str(a.index[last + 1].date())
    ((bought,),) = world.sql("SELECT total(shares) FROM fills WHERE symbol = 'A' AND time = ?", day)
    worth = (world.holdings()["A"] - bought) * a.close.iloc[last + 1]
    assert worth == pytest.approx(shares * a.adj_close.iloc[last + 1], abs=0.01)
    for row in range(last + 2, 60, 4):
        evening(row)
    assert world.sql("SELECT * FROM revisions") == world.sql("SELECT * FROM corrections") == []
    assert world.sql("SELECT time, symbol FROM ledger WHERE kind = 'split'") == [(day, "A")]
    dividends = world.sql("SELECT time FROM ledger WHERE kind = 'dividend' AND symbol = 'A'")
    assert dividends == [(str(a.index[45].date()),)] * (last < 45)
    closes = [close for (close,) in world.sql("SELECT close FROM bars WHERE symbol = 'A' AND time >= ?", day)]
    assert closes == pytest.approx(a.close[last + 1 :][: len(closes)].tolist())


def test_the_upgrade_names_its_backup_and_says_that_defaults_have_changed(tmp_path, caplog):
    world = inherited(tmp_path)
    with caplog.at_level("INFO", "bot.paper"):
        world.evening(64)
    assert str(tmp_path / "sinnbot-format-0001.db") in caplog.text
    said = dict(world.alerts)["New settings in main"]
    assert "its defaults" in said and "slippage_bps from 5.0 to automatic" in said


def test_the_upgrade_does_not_pass_for_the_users_own_doing(tmp_path):
    world = inherited(tmp_path)
    assert world.sql("SELECT * FROM commands")
    world.evening(64)
    assert "Commands" not in dict(world.alerts)
    causes = world.audit().causes
    assert "changed settings" not in causes and "slippage_bps from 5.0 to automatic" in causes["upgrade"]


@pytest.mark.parametrize(
    ("name", "command", "said"),
    [
        ("replay", "replay hold --db sinnbot.db", "a replay by sinnbot 1.0.0"),
        ("replay", "pause", "takes no commands"),
        ("replay", "once", "holds a replay"),
        ("built-in", "replay hold --db sinnbot.db", "a daemon's accounts"),
    ],
)
def test_a_log_that_is_refused_is_not_upgraded(tmp_path, monkeypatch, name, command, said):
    log, stored = inherited(tmp_path).log, gzip.decompress((FIXTURES / f"{name}.db.gz").read_bytes())
    log.write_bytes(stored)
    monkeypatch.chdir(tmp_path)
    refused = sinnbot("paper", *command.split())
    assert refused.code == 2 and said in " ".join(refused.err.split())
    assert log.read_bytes() == stored and list(tmp_path.glob("*.db")) == [log]
    assert sinnbot("paper", "trades", "--db", log, "--json").json


@pytest.mark.parametrize("base", [1.0, 0.8, 1.01**2])  # the last has adjusted closes that start at the close
def test_scaled_prices_on_record_are_not_mistaken_for_errors(tmp_path, base):
    """That release scaled each bar by its adjusted close, as `prices = "adjusted"` still does."""
    world = World(tmp_path, lively(1, 1), f'prices = "adjusted"\n{HOLD}')
    frame = with_adjusted_close(walk(50), [0.01 * (row in (12, 27)) for row in range(50)], base)
    for row in range(30, 40):
        if row == 33:
            world.configure(HOLD)
        saved(world.prices, A=frame[: row + 1])
        assert world.wake() == {}
    assert world.sql("SELECT * FROM corrections") == []
    (first,), *_, (last,) = world.sql("SELECT equity_cents FROM equity WHERE time >= ?", str(frame.index[32].date()))
    assert last / first == pytest.approx(frame.close.iloc[39] / frame.close.iloc[32], rel=1e-3)
