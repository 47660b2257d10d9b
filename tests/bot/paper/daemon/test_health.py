"""Whenever the daemon cannot trade, write or deliver, `status` says so."""

import contextlib
import json
import shutil
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest

from bot.paper.daemon import scheduler
from tests.bot.paper.ordeals import full_disk
from tests.bot.paper.world import HOLD, World, lively, worked

HANGS = """
import pathlib, time
def hangs(bars):
    while pathlib.Path(__file__).with_name("hang").exists():
        time.sleep(0.01)
    return bars.close * 0 + 0.5
"""


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, worked(A=[100] * 5), HOLD)


@contextlib.contextmanager
def listening(status=lambda body: 200):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(status(received[-1]))
            self.end_headers()

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_a_full_disk_shows_at_once(world):
    with world.daemon():
        world.evening(0)
        with full_disk(0):
            assert "log" in world.wake()
        assert "disk is full" in world.status()["problems"]["log"]
        assert world.wake() == {} and world.status()["healthy"]


@pytest.mark.parametrize("replace", [shutil.move, shutil.copyfile])
def test_a_log_replaced_under_the_daemon_stops_it_and_shows(world, tmp_path, replace):
    with world.daemon():
        world.evening(0)
        shutil.copy(world.log, tmp_path / "old.db")
        world.evening(1)
        replace(tmp_path / "old.db", world.log)
        assert "replaced" in world.evening(2)["log"] and not world.status()["healthy"] and world.fills() == []
    assert world.wake() == {} and world.status()["healthy"] and len(world.fills()) == 1


def test_two_missed_ticks_show(world):
    with world.daemon():
        world.evening(0)
        world.clock.sleep(110)
        assert world.status()["healthy"]
        world.clock.sleep(20)
        assert not world.status()["healthy"]


@pytest.mark.parametrize("seconds", [0.5, 3000], ids=["given up on", "told to stop"])
def test_a_hung_strategy_holds_up_neither_other_accounts_nor_an_exit(tmp_path, seconds):
    (tmp_path / "mine.py").write_text(HANGS)
    config = f'[accounts.mine]\nstrategy = "mine.py:hangs"\n{HOLD}'
    world = World(tmp_path, worked(A=[100] * 5), config)
    world.live([0, 1])
    world.configure(f"strategy_seconds = {seconds}\n{config}")
    (tmp_path / "hang").touch()
    try:
        with world.daemon() as service:
            if seconds > 1:
                threading.Timer(0.3, service.stopping.set).start()
            assert "has not finished" in world.evening(2)["account mine"] and not world.status()["healthy"]
            assert world.status()["accounts"]["main"]["time"] == world.label(2)
            world.command("flatten", "A")
            world.live([2, 3])
        assert world.status()["accounts"]["mine"]["positions"] == []
    finally:
        (tmp_path / "hang").unlink()
    assert not world.audit("mine").faults


def test_a_long_alert_is_split_for_a_service_with_a_limit(tmp_path, monkeypatch):
    world = World(tmp_path, lively(1, 3, symbols=30), HOLD)
    with listening(lambda body: 200 if len(json.loads(body)["message"]) <= 200 else 400) as (address, received):
        monkeypatch.setenv("SINNBOT_ALERTS", f"json://{address}")
        monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 200)
        with world.serving(notifier=None) as world.service:
            assert world.live([0, 1]) == {}
    assert b"".join(received).count(b"bought") == 25
    assert world.sql("SELECT max(length(body)) <= 900 FROM alerts") == [(1,)]


def test_an_alert_that_is_refused_shows_and_does_not_block_the_rest_for_good(world):
    world.notify = lambda title, body: "bought" not in body and World.notify(world, title, body)
    assert list(world.live([0, 1])) == ["alerts"] and not world.status()["healthy"]
    world.clock.sleep(600)
    assert world.wake() == {} and world.status()["healthy"] and world.titles("")[-1] == f"Summary for {world.label(1)}"


def test_the_heartbeat_goes_out_only_while_all_is_well(world, monkeypatch):
    with listening() as (address, received):
        monkeypatch.setenv("SINNBOT_HEARTBEAT", f"http://{address}/t0ken")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert world.evening(0) == {} and len(received) == 1
        world.write("A", "")
        assert world.wake() and len(received) == 1
    with listening(lambda body: 500) as (address, _):
        monkeypatch.setenv("SINNBOT_HEARTBEAT", f"http://{address}/t0ken")
        assert list(world.evening(1)) == ["heartbeat"] and b"t0ken" not in world.log.read_bytes()


def test_a_sleep_that_the_monotonic_clock_counts_is_no_hang(world, monkeypatch):
    hours = iter(range(0, 10**9, int(timedelta(hours=2).total_seconds())))
    monkeypatch.setattr(scheduler, "time", mock.Mock(monotonic=lambda: next(hours)))
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(scheduler.signal, "signal", lambda *_: None)
    monkeypatch.setattr(scheduler, "os", mock.Mock(environ={}, _exit=lambda code: pytest.fail("it gave up")))
    world.publish(0)
    with world.serving(running=True) as service:
        threading.Timer(0.3, service.stopping.set).start()
        scheduler.run(service)
    assert world.status()["accounts"]["main"]["time"] == world.label(0)
