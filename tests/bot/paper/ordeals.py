"""The proofs that no order is lost or doubled. The tests run them small, and benchmarks/soak.py in full."""

import contextlib
import gc
import itertools
import os
import random
import resource
import signal
import sqlite3
import time
import warnings
from collections import Counter
from datetime import date
from unittest import mock

from bot.paper.store.database import Database
from tests.bot.paper.brokers.fake_alpaca import DROP, FakeAlpaca
from tests.bot.paper.world import RISE_FALL, World, lively

WARM_UP = 10
PER_BAR = "alpaca, per bar"  # in place of a broker: priced orders, stops and short sales, followed through the day
EVERY_KIND = """
import numpy as np
from strategies import buy, flatten, move_stops, per_bar, sell
def dice(bars):
    return per_bar(step, roll=np.floor(bars.traded.close * 1000) % 8)
def step(bar, position, account):
    price, side = bar.close, np.sign(position.shares)
    if bar.roll == 0 and side >= 0:
        return buy(shares=20, limit_price=price * 0.995, stop_loss_price=price * 0.98, good_for=3)
    if bar.roll == 1 and side >= 0:
        return buy(shares=20, stop_price=price * 1.005, limit_price=price * 1.03, take_profit_price=price * 1.04)
    if bar.roll == 2:
        return sell(shares=30, stop_loss_price=price * 1.02, take_profit_price=price * 0.98)
    if bar.roll == 3:
        return buy(shares=40)
    if bar.roll == 4:
        return flatten(at_close=True)
    if bar.roll == 5 and side:
        return flatten(limit_price=price * (1 + side * 0.01))
    if bar.roll == 6 and side:
        return move_stops(stop_loss_price=price * (1 - side * 0.005))
"""


class Crash(BaseException):
    """Nothing in the daemon catches it, so it stands for the process dying."""


@contextlib.contextmanager
def trading_world(folder, broker, days):
    """A seeded market. Alpaca applies no splits and pays no dividends, and here fills some orders only in part."""
    is_outside = broker in ("alpaca", PER_BAR)
    events = {} if is_outside else {"splits": 0.03, "dividends": 0.08}
    bars = lively(3, WARM_UP + days, symbols=4, **events)
    with FakeAlpaca() if is_outside else contextlib.nullcontext() as alpaca:
        if alpaca:
            alpaca.portion = lambda order: 0.5 if float(order["qty"]) % 7 == 0 else 1.0
        world = World(folder, bars, RISE_FALL, alpaca)
        if broker == PER_BAR:
            (folder / "mine.py").write_text(EVERY_KIND)
            world.configure('[accounts.main]\nstrategy = "mine.py:dice"\nshort = true\ntrailing_stop = 0.03\n')
            world.moments = lambda rows: itertools.chain.from_iterable(map(world.trading_day, rows))
        world.publish(WARM_UP - 1)
        yield world


def moments(world):
    return world.moments(range(WARM_UP, len(world.bars)))


def undisturbed(folder, broker, days):
    with trading_world(folder, broker, days) as world:
        for _ in moments(world):
            world.wake()
        assert world.fills()
        check(world, world.books())
        return world.books()


def check(world, expected):
    assert world.books() == expected
    assert not world.audit().faults
    fills = [
        line
        for title, body in world.sql("SELECT title, body FROM alerts")
        if "Fills" in title
        for line in body.split("\n")
    ]
    assert len(fills) == len(world.fills())
    if world.alpaca:
        logged = world.sql("SELECT id, abs(sent) FROM order_status WHERE sent != 0 AND status NOT IN ('rejected')")
        assert {id_: float(order["qty"]) for id_, order in world.alpaca.orders.items()} == dict(logged)
        assert {symbol: shares for symbol, shares in world.alpaca.positions.items() if shares} == world.holdings()


def _in_turn(ways, every):
    """Each victim in turn with each way to fail it, or only every so many of those pairs."""
    return enumerate(itertools.islice(((victim, way) for victim in range(1000) for way in ways), 0, None, every))


def fail_each_commit(folder, broker, days, every=1):
    """One whole run for each commit: dying before it, dying after it, and an I/O error. Returns the number of runs."""
    expected, commit = undisturbed(folder / "plain", broker, days), Database.commit
    for runs, (victim, how) in _in_turn(["before", "after", "error"], every):
        count = itertools.count()

        def failing(database, victim=victim, how=how, count=count):
            if next(count) != victim:
                return commit(database)
            if how == "after":
                commit(database)
            raise sqlite3.OperationalError("disk I/O error") if how == "error" else Crash

        with (
            trading_world(folder / str(runs), broker, days) as world,
            mock.patch.object(Database, "commit", failing),
        ):
            scenes = moments(world)
            next(scenes)
            while not _survives(world, scenes):
                pass
            if next(count) <= victim:
                return runs
            check(world, expected)
    raise AssertionError("the commits never ended")


def _survives(world, scenes):
    """Run one daemon from the present moment to the end. After an error in the log, it wakes again."""
    try:
        with world.serving() as service:
            for _ in itertools.chain([None], scenes):
                if "log" in service.wake():
                    service.wake()
    except Crash:
        return False
    except ValueError as error:  # at the start, it refuses to run
        assert "disk I/O error" in str(error)
        return False
    return True


def fail_each_call(folder, days, every=1, broker="alpaca"):
    """One whole run for each call to Alpaca, lost on the way there, and lost on the way back."""
    expected = undisturbed(folder / "plain", broker, days)
    for runs, (victim, arrives) in _in_turn([False, True], every):
        with trading_world(folder / str(runs), broker, days) as world:

            def losing(call, answer, victim=victim, arrives=arrives, calls=world.alpaca.calls):
                if len(calls) != victim + 1:
                    return answer()
                if arrives:
                    answer()
                return DROP

            world.alpaca.meddle = losing
            with world.serving() as service:
                for _ in moments(world):
                    if service.wake():
                        service.wake()
            if len(world.alpaca.calls) <= victim:
                return runs
            check(world, expected)
    raise AssertionError("the calls never ended")


def kill_at_random(folder, broker, kills, days, seed=0):
    """SIGKILL a forked process at a random moment of its wake-up, until one gets through; then the next wake-up."""
    expected, rng, counts = undisturbed(folder / "plain", broker, days), random.Random(seed), Counter()
    span = 0.1  # seconds; it follows the length of a wake-up on this machine
    while counts["kills"] < kills:
        with trading_world(folder / str(counts["runs"]), broker, days) as world:
            if world.alpaca:  # A forked process would wait out the limit on its own copy of the clock.
                world.alpaca.calls_a_minute = float("inf")
            for _ in moments(world):
                while counts["kills"] < kills and _is_killed(world, rng.uniform(0, span)):
                    counts["kills"] += 1
                    span *= 1.03
                span *= 0.9
                if counts["kills"] == kills:
                    world.wake()
            check(world, expected)
            counts.update(runs=1, orders=len(expected[2]))
    return counts


def _is_killed(world, delay):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about the fake Alpaca's thread
        child = os.fork()
    if not child:
        try:
            os._exit(3 if world.wake() else 0)
        finally:
            os._exit(4)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def run_for_years(folder, days, trouble=0.01, each_year=lambda: None):
    """One daemon, never restarted, through splits, outages, revisions, late bars, a locked log and a full disk."""
    bars = lively(5, WARM_UP + days, symbols=5, splits=trouble / 5, dividends=0.016, first=date(2015, 1, 2))
    config = f'{RISE_FALL}trailing_stop = 0.04\n[accounts.hold]\nstrategy = "hold"\n'
    world, rng, counts, asleep = World(folder, bars, config), random.Random(5), Counter(), 0
    world.adjusting = {"S0", "S1"}
    world.publish(WARM_UP)
    kinds = itertools.cycle(["host outages", "vendor outages", "late bars", "revisions", "locked log", "full disk"])
    with mock.patch("bot.paper.store.database.BUSY_SECONDS", 0.01), world.daemon():
        world.evening(WARM_UP)
        for row in range(WARM_UP + 1, len(bars)):
            kind = next(kinds) if not asleep and rng.random() < 6 * trouble else None
            asleep = rng.randint(1, 4) if kind == "host outages" else max(asleep - 1, 0)
            if kind == "revisions":
                world.values[row - 3, rng.randrange(5), :4] *= 1.002
            late = {"vendor outages": bars.symbols, "late bars": [rng.choice(bars.symbols)]}.get(kind, ())
            world.publish(row, without=late)
            world.after_close(row, minutes=70)
            if kind in ("locked log", "full disk"):
                with (
                    world.locked() if kind == "locked log" else full_disk(rng.randrange(world.log.stat().st_size // 2))
                ):
                    assert "log" in world.wake()
            if not asleep:
                assert "log" not in world.wake()
            counts[kind] += 1
            world.alerts.clear()
            if (row + 1 - WARM_UP) % 252 == 0:
                gc.collect()
                each_year()
        assert world.evening(len(bars) - 1) == {}
    del counts[None]
    counts.update(splits=int((bars.traded.split[WARM_UP + 1 :] != 1).sum()), fills=len(world.fills()))
    return world, counts


@contextlib.contextmanager
def full_disk(room):
    """The system refuses every write beyond `room` bytes into a file, so a commit can fail half-way."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
