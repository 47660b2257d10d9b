"""Several accounts side by side, changes to them, and the alerts and the audit that report on them."""

import contextlib
import json
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sinnbot_runtime.errors import InputError
from strategies.forecasting.forecaster import forget
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively, worked

BREAKS = """
import numpy as np
def breaks(bars):
    if len(bars) == 13:
        raise RuntimeError("unlucky")
    return np.full(bars.close.shape, 0.2)
"""
MINE = '[accounts.mine]\nstrategy = "mine.py:breaks"\n'


def test_one_strategys_error_stops_neither_the_others_nor_its_own_books(tmp_path):
    (tmp_path / "mine.py").write_text(BREAKS)
    world = World(tmp_path, lively(1, 15), MINE + RISE_FALL)
    problems = world.live([11, 12])
    assert list(problems) == ["account mine"] and "mine.py, line 5" in problems["account mine"]
    assert world.sql("SELECT account FROM decisions WHERE time = ?", world.label(12)) == [("main",)]
    assert len(world.status()["accounts"]["mine"]["positions"]) == 3
    world.command("flatten")
    world.live([12, 13])
    assert world.holdings() == {} and not world.audit("mine").faults


def test_a_strategy_that_looks_ahead_makes_no_order(tmp_path):
    peek = "import numpy as np\ndef breaks(bars):\n    return (np.roll(bars.close, -1, 0) > bars.close) / 3"
    (tmp_path / "mine.py").write_text(peek)
    world = World(tmp_path, lively(1, 40), MINE)
    assert "looks ahead" in world.evening(39)["account mine"] and world.sql("SELECT * FROM orders") == []


def test_an_account_with_too_little_history_waits_in_good_health(tmp_path):
    world = World(tmp_path, lively(1, 12), '[accounts.main]\nstrategy = "crossover"\nset = { fast = 2, slow = 10 }\n')
    assert "Too little history" in "".join(world.evening(8).values()) and world.status()["healthy"]
    assert world.evening(9) == {} and world.causes() == set()


def test_changed_settings_and_symbols_are_recorded_and_named(tmp_path):
    world = World(tmp_path, lively(1, 24))
    for row in range(10, 14):
        world.evening(row, without=["S1"])
    world.configure("fee_bps = 9\n" + RISE_FALL.replace("rise = 0.02", "rise = 0.01"))
    world.live(range(14, 20))
    assert world.sql("SELECT min(time) FROM equity GROUP BY settings_id") == [(world.label(10),), (world.label(14),)]
    changes = "rise from 0.02 to 0.01; fee_bps from 0.0 to 9.0; added S1."
    assert world.audit().causes == {"changed settings": changes} and not world.audit().faults
    assert world.titles("New settings") == ["New settings in main"]


def test_an_edited_strategy_file_is_a_change_and_the_audit_still_checks_the_books(tmp_path):
    (tmp_path / "mine.py").write_text(BREAKS)
    world = World(tmp_path, lively(1, 9), MINE.replace("mine]", "main]"))
    world.live([3, 4])
    (tmp_path / "mine.py").write_text(BREAKS.replace("0.2", "0.1"))
    world.live([5, 6])
    assert world.causes() == {"changed settings"} and len(world.fills()) == 6


def test_what_an_open_account_cannot_change_is_refused(tmp_path):
    world = World(tmp_path, lively(1, 5), HOLD)
    world.live([1, 2])
    world.configure(HOLD + 'trade = ["S0"]\n')
    assert "leaves out S1" in world.evening(3)["account main"]
    world.configure("cash = 5\n" + HOLD)
    with pytest.raises(InputError, match=r"accounts\.main\.cash was 100000"):
        world.wake()


def test_a_drawdown_halt_is_announced_and_resume_lifts_it(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 85, 85, 85, 85, 70]), "halt_drawdown = 0.1\n" + HOLD)
    world.live(range(4))
    assert world.titles("Halt") == ["Halt in main"] and world.status()["accounts"]["main"]["state"] == "halted"
    assert world.holdings() == {}
    world.command("resume")
    world.live([3, 4, 5])
    assert world.holdings() and world.causes() == {"commands"}
    world.evening(6)
    assert world.status()["accounts"]["main"]["state"] == "halted"


def test_a_second_decision_on_one_bar_does_not_shorten_a_cool_down(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 90, 90, 90, 90, 90]), "stop_loss = 0.05\ncooldown = 2\n" + HOLD)
    world.live(range(3))
    world.command("resume")
    world.live(range(2, 7))
    assert len(world.fills()) == 3 and world.audit().first_difference is None


def test_in_old_files_a_command_acts_before_the_next_bar(tmp_path):
    world = World(tmp_path, worked(A=[100] * 3), HOLD)
    for row in range(3):
        if row == 2:
            world.command("flatten")
        world.publish(row)
        world.wake()
    assert world.holdings() == {} and world.causes() == {"commands"}


def test_a_truncated_model_is_rebuilt_and_past_decisions_stand(tmp_path, home):
    world = World(tmp_path, lively(1, 400, symbols=2), '[accounts.main]\nstrategy = "neural"\nset = { members = 1 }\n')
    world.live([397, 398])
    before = world.sql("SELECT * FROM targets")
    newest = max((home / "models").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    whole = newest.stat().st_size
    newest.write_bytes(newest.read_bytes()[:100])
    forget()
    assert world.evening(399) == {} and newest.stat().st_size == whole
    assert world.sql("SELECT * FROM targets")[:4] == before and world.causes() == set()


@pytest.mark.parametrize("fails", [lambda *_: 1 / 0, lambda *_: False], ids=["raises", "refuses"])
def test_a_failing_notifier_holds_up_no_trade_and_each_alert_arrives_once(tmp_path, fails):
    world = World(tmp_path, worked(A=[100, 101]), HOLD)
    world.notify = fails
    assert list(world.live([0, 1])) == ["alerts"] and len(world.fills()) == 1
    del world.notify
    world.wake(), world.wake()
    assert world.titles("") == [f"Summary for {world.label(0)}", "Fills in main", f"Summary for {world.label(1)}"]


def test_alerts_go_through_apprise_and_its_url_is_kept_nowhere(tmp_path, monkeypatch, caplog):
    received, replies = [], [500, 200]

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
            self.send_response(replies.pop(0))
            self.end_headers()

    world = World(tmp_path, worked(A=[100]), HOLD)
    world.publish(0)
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SINNBOT_ALERTS", f"json://127.0.0.1:{server.server_port}/t0ken")
        for _ in range(3):
            with world.serving(notifier=None) as service:
                service.wake()
        server.shutdown()
    assert received == [f"sinnbot: Summary for {world.label(0)}"] * 2
    assert "t0ken" not in caplog.text and b"t0ken" not in world.log.read_bytes()

    monkeypatch.setenv("SINNBOT_ALERTS", "nonsense://t0ken")
    with pytest.raises(InputError, match="URL number 1 in SINNBOT_ALERTS is not"), world.serving(notifier=None):
        pass


@pytest.mark.parametrize(
    ("table", "change", "fault"),
    [
        ("ledger", "SET cash_cents = cash_cents + 1 WHERE id = 2", "not its shares times its price"),
        ("ledger", "SET reason = 'stop loss' WHERE id = 2", "not what the orders lead to"),
        ("ledger", "SET time = '2024-01-17' WHERE id = 2", "earlier than its order allows"),
        ("equity", "SET equity_cents = equity_cents + 1 WHERE time = '2024-01-19'", "not what the ledger adds up to"),
        ("corrected_equity", "SET equity_cents = 5", "corrected equity"),
        ("targets", "SET target = 0.01 WHERE decision_id = 2", "the strategy now gives"),
        ("orders", "SET shares = shares * 2", "not those that its targets lead to"),
        ("order_events", "SET filled = 1", "not what its prices give"),
        ("states", "SET books = json_set(books, '$.book.cash', 5)", "not the sum of the ledger"),
    ],
)
def test_the_audit_finds_tampering(tmp_path, table, change, fault):
    world = World(tmp_path, lively(1, 14), HOLD)
    world.live(range(10, 13))
    with contextlib.closing(sqlite3.connect(world.log)) as log:
        log.executescript(f"DROP TRIGGER IF EXISTS {table}_no_update; UPDATE {table} {change}")
    assert any(fault in each for each in world.audit().faults)


def test_health_lapses_when_nothing_runs(tmp_path):
    world = World(tmp_path, worked(A=[100, 101]), HOLD)
    world.evening(0)
    world.after_close(1, minutes=120)
    assert world.status()["healthy"]
    world.after_close(1, minutes=200)
    assert "Nothing has run" in world.status()["problems"]["daemon"]
