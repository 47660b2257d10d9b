"""The `paper` commands as a user runs them, and the daemon as a real process."""

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import pytest

from bot.paper.daemon import scheduler
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively
from tests.bot.report.reading import Page
from tests.commands import SINNBOT, sinnbot

COMMANDS = "init run once status trades why audit pause resume flatten correct backup replay"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paper(*arguments):
    return sinnbot("paper", *arguments)


@pytest.fixture
def traded(tmp_path):
    world = World(tmp_path, lively(1, 20), f'{RISE_FALL}[accounts."=hold"]\nstrategy = "hold"\nmax_position = 0.3\n')
    for row in range(10, 14):
        world.publish(row)
        world.wake()
    return world


def test_init_and_once_work_in_an_empty_folder(tmp_path):
    assert paper("init").code == 0
    written = Path("sinnbot.toml").read_text()
    assert paper("init", "AAPL").code == 2 and Path("sinnbot.toml").read_text() == written
    Path("sinnbot.toml").write_text(written.replace('"neural"', '"neural"\nset = { members = 1, layers = "2" }'))
    ran = paper("once", "--json")
    assert "built-in sample" in ran.err and ran.json["healthy"]
    assert list(ran.json["accounts"]) == ["neural", "rise-fall", "hold"]
    assert all(account["orders"] for account in ran.json["accounts"].values())
    assert [path.name for path in Path("status").iterdir()] == ["index.html"]
    assert "rise-fall" in Path("status/index.html").read_text()


@pytest.mark.parametrize(
    ("text", "said"),
    [(f"{HOLD}fee_bsp = 1", "fee_bsp"), (HOLD.replace("hold", "gone.py:f"), "gone.py"), (f"{HOLD}cash = 5", "cash")],
)
def test_a_config_that_once_refuses_is_a_problem_until_it_is_mended(traded, text, said):
    def alerts():
        return traded.sql("SELECT title, body FROM alerts WHERE body LIKE 'config%' AND sent_at IS NOT NULL")

    good = traded.config_file.read_text()
    traded.configure(text)
    assert [paper("once").code for _ in range(2)] == [2, 2]
    status = paper("status")
    assert status.code == 1 and said in status.out
    assert [(title, said in body) for title, body in alerts()] == [("Problem", True)]
    traded.configure(good)
    assert paper("once").code == paper("status").code == 0 and alerts()[1:] == [("Recovered", "config")]


def test_init_writes_sources_as_the_config_will_see_them(traded):
    assert paper("init", "prices", "brk-b", "--config", "deep/er.toml").code == 0
    assert 'sources = ["../prices", "BRK-B"]' in Path("deep/er.toml").read_text()
    assert paper("init", "missing.csv", "--config", "other.toml").code == 2 and not Path("other.toml").exists()


@pytest.mark.parametrize("command", ["status", "trades", "audit", "pause", "backup", "once", "run"])
def test_with_no_config_or_log_nothing_is_created(tmp_path, command):
    ran = paper(command)
    assert ran.code == 2 and "sinnbot paper" in ran.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"csah = 5\n{HOLD}", "Unknown key 'csah'. Did you mean 'cash'?"),
        (f"{HOLD}stop_los = 0.1", "accounts.main: Unknown key 'stop_los'"),
        (f'{HOLD}cash = "lots"', "accounts.main.cash: Input should be a valid number"),
        (f"{HOLD}stop_loss = 10", "accounts.main: stop_loss must be between"),
        (f"{HOLD}set = {{ rise = 1 }}", "accounts.main: Unknown hold parameter 'rise'"),
        (f'{HOLD}broker = "live"', "accounts.main.broker"),
        (f'{HOLD}trade = ["ZZZ"]', "Unknown symbol 'ZZZ'"),
        ("[accounts.main]", "accounts.main.strategy: Field required"),
        ('[accounts.main]\nstrategy = "nueral"', "Did you mean 'neural'?"),
        (f'exchange = "XNYZ"\n{HOLD}', "Unknown exchange"),
        (f'sources = ["gone"]\n{HOLD}', "No such file or folder: gone"),
        ("cash = ", "sinnbot.toml: Invalid value"),
        ("", "accounts: Field required"),
        ('[accounts.main]\nstrategy = "crossover"', "Too little history"),
    ],
)
def test_a_mistake_is_one_message_that_names_it(tmp_path, text, said):
    World(tmp_path, lively(1, 5), text).publish(4)
    ran = paper("once")
    (message,) = (line for line in ran.err.splitlines() if " INFO " not in line and "Compiling" not in line)
    assert ran.code == 2 and said in message


def test_reading_commands_fit_80_columns_and_leave_the_log_as_it_was(traded):
    before = traded.log.read_bytes()
    for command, said in [(["status"], "Healthy"), (["trades"], "S0"), (["why", "s0"], " at "), (["audit"], "add up")]:
        ran = paper(*command)
        assert ran.code == 0 and said in ran.out and max(map(len, ran.out.splitlines())) <= 80
    assert paper("trades", "--csv", "sinnbot.db").code == 2
    assert traded.log.read_bytes() == before


def test_trades_filters_and_csv(traded):
    day = traded.label(11)
    filters = ["--account", "=hold", "--symbol", "s1", "--start", day, "--end", day]
    (fill,) = paper("trades", *filters, "--json").json["fills"]
    assert (fill["time"], fill["symbol"]) == (day, "S1")
    assert paper("trades", *filters, "--csv", "-").out.splitlines()[1].startswith(f"{day},'=hold,S1,{fill['shares']}")
    assert paper("trades", "--end", traded.label(10)).out == "No fills.\n"
    assert {paper("trades", flag, "nonesuch").code for flag in ("--account", "--symbol", "--start")} == {2}


def test_why_shows_the_trigger_the_rule_and_the_outcome(traded):
    accounts = paper("why", "S0", traded.label(10), "--json").json["accounts"]
    assert accounts["main"]["bar"]["close"] == pytest.approx(traded.values[10, 0, 3])
    assert len(accounts["main"]["figures"].keys() & {"buy at", "sell at"}) == 1
    held = accounts["=hold"]
    assert (held["wanted"], held["blocked"], held["order"]["status"]) == (0.3, "position or exposure cap", "filled")
    assert paper("pause", "--account", "main").code == paper("once").code == 0
    assert "paused" in paper("why", "S0", "--account", "main").out
    assert "No decision" in paper("why", "S0", "2001-01-01").err


def test_status_and_audit_exit_1_when_something_is_wrong(traded):
    traded.write("S1", "date,close\n")
    assert paper("once").code == 0
    ran = paper("status")
    assert ran.code == 1 and "S1" in ran.out
    with contextlib.closing(sqlite3.connect(traded.log)) as log:
        log.executescript("UPDATE states SET books = json_set(books, '$.book.cash', 5)")
    assert paper("audit").code == 1


def test_the_page_compares_the_accounts_after_each_evening(traded):
    traded.configure(traded.config_file.read_text().replace('page = ""', 'page = "page.html"'))
    for row in 14, 15:
        traded.publish(row)
        accounts = paper("once", "--json").json["accounts"]
        lines = Page(Path("page.html")).charts["Return"]
        assert all(lines[name]["y"][-1] == pytest.approx(each["total_return"]) for name, each in accounts.items())


def test_backup_is_a_whole_log_and_never_overwrites(traded):
    assert paper("backup", "copy.db").code == 0 and paper("backup", "copy.db").code == 2
    assert paper("trades", "--db", "copy.db").out == paper("trades").out
    assert paper("backup").code == 0 and len(list(Path().glob("sinnbot-*.db"))) == 1
    assert paper("backup", "new/copy.db").code == 0


def test_every_help_has_an_example():
    for command in COMMANDS.split():
        assert f"sinnbot paper {command}" in paper(command, "--help").out.partition("Example:")[2]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_daemon_trades_a_growing_folder_obeys_commands_and_stops_on_sigterm(tmp_path):
    world = World(tmp_path, lively(1, 20), HOLD)
    world.publish(10)
    Path("data.py").write_text("raise SystemExit('the folder hid the package')")
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{short}/notify")
        systemd.settimeout(120)
        environment = os.environ | {"NOTIFY_SOCKET": f"{short}/notify"}
        process = subprocess.Popen([SINNBOT, "paper", "run"], stderr=subprocess.PIPE, text=True, env=environment)
        try:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            until(lambda: paper("status", "--json").json["running"])
            assert "already trading" in paper("once").err
            world.publish(11)
            until(lambda: len(world.fills()) == 3)
            assert paper("flatten").code == paper("backup").code == paper("audit").code == 0
            until(lambda: len(world.sql("SELECT * FROM orders")) == 6)
            process.send_signal(signal.SIGTERM)
            _, log = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0 and "Fills in main" in log and log.endswith("Stopped\n") and "Traceback" not in log
    assert paper("status").code == 0


def test_a_daemon_that_died_is_unhealthy(traded):
    with traded.serving(running=True) as service:
        service.wake()
        assert traded.status()["healthy"]
    assert "died" in traded.status()["problems"]["daemon"]


def test_a_stuck_tick_ends_the_process(traded, monkeypatch):
    if not (child := os.fork()):
        try:
            monkeypatch.setattr(scheduler, "LONGEST_TICK", timedelta(seconds=0.1))
            monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.05)
            signal.alarm(30)
            with traded.serving(running=True) as service:
                service.tick.run = lambda: time.sleep(60)
                scheduler.run(service)
        finally:
            os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
