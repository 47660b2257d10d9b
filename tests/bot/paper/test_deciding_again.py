"""Resting orders and stops outlast late bars, mended prices, lifted commands and a daemon that comes back late."""

import pytest

from data.history import CLOSE, HIGH, PRICES
from tests.bot.paper.world import World, worked

STEP = """
import numpy as np
from strategies import buy, flatten, move_stops, per_bar
def mine(bars):
    ones = np.ones(bars.close.shape)
    return per_bar(step, row=ones.cumsum(axis=0) - 1, is_a=ones * [symbol != "B" for symbol in bars.symbols])
def step(bar, position, account):
    if not bar.is_a:
        return None
"""
PROTECTED = """
    if bar.row == 0:
        return buy(shares=1000)
    if bar.row == 1:
        return flatten(stop_price=95.0, good_for=20)
"""
BID = """
    if bar.row == 0:
        return buy(shares=10, limit_price=90.0, good_for=20)
"""
BID_EACH_BAR = """
    if not position:
        return buy(shares=10, limit_price=90.0, good_for=20)
"""
FALL = {"close": [100, 100, 100, 85, 85], "open": [100, 100, 100, 100, 85], "low": [100, 100, 100, 85, 85]}
DIP = {"close": [100] * 6, "open": [100] * 6, "low": [100, 100, 100, 89, 89, 100]}


def world_of(folder, step, **symbols):
    (folder / "mine.py").write_text(STEP + step)
    config = 'slippage_bps = 0\nlive = true\n[accounts.main]\nstrategy = "mine.py:mine"\n'
    return World(folder, worked(**symbols), config)


def fills(world):
    assert not world.audit().faults
    return world.sql("SELECT time, shares, price FROM corrected_fills ORDER BY time")


def come_back_in_session(world, row):
    world.publish(row - 1)
    world.after_open(row, minutes=90)
    world.wake()


@pytest.mark.parametrize("mended", ["that night", "with the next bar"])
@pytest.mark.parametrize("error", ["late bar", "100-fold close"])
def test_a_stop_order_outlasts_a_bar_that_was_held_back(tmp_path, error, mended):
    world = world_of(tmp_path, PROTECTED, A=FALL, B=[50] * 5)
    world.live([0, 1])
    if error == "late bar":
        world.evening(2, without=["A"])
    else:
        world.values[2, 0, [CLOSE, HIGH]] = 10_000
        world.evening(2)
        world.values[2, 0, PRICES] = 100
    world.live([2, 3] if mended == "that night" else [3])
    assert fills(world)[1:] == [(world.label(3), -1000, 95)]


def test_a_stop_order_follows_a_rename(tmp_path):
    world = world_of(tmp_path, PROTECTED, OLD=FALL, B=[50] * 5)
    world.live([0, 1, 2])
    (world.prices / "OLD.csv").rename(world.prices / "NEW.csv")
    world.state("rename", "OLD", new_symbol="NEW")
    world.wake()
    world.publish(3)
    (world.prices / "OLD.csv").replace(world.prices / "NEW.csv")
    world.after_close(3)
    assert world.wake() == {} and world.equity() == 95_000 and not world.audit().faults


@pytest.mark.parametrize(
    "request_", ["move_stops(stop_loss_price=112.0)", "flatten()", "buy(shares=1, limit_price=5.0)"]
)
def test_what_a_false_high_led_to_is_undone(tmp_path, request_):
    world = world_of(tmp_path, f"{PROTECTED}    if bar.high > 110:\n        return {request_}\n", A=FALL)
    world.live([0, 1])
    world.values[2, 0, HIGH] = 118
    world.evening(2)
    world.values[2, 0, HIGH] = 100
    world.live([2, 3])
    assert fills(world)[1:] == [(world.label(3), -1000, 95)]


@pytest.mark.parametrize("was_down", [False, True])
@pytest.mark.parametrize(("word", "symbol"), [("pause", None), ("flatten", None), ("flatten", "A")])
def test_a_command_that_is_lifted_before_the_open_changes_nothing(tmp_path, word, symbol, was_down):
    world = world_of(tmp_path, PROTECTED, A={name: [100, *values] for name, values in FALL.items()})
    world.live([0, 1] if was_down else [0, 1, 2, 3])
    if was_down:  # The command is then first obeyed in the session, on the bar before.
        come_back_in_session(world, 3)
    world.command(word, symbol)
    world.wake()
    world.evening(3)
    world.command("resume", symbol)
    world.live([3, 4])
    assert fills(world)[1:] == [(world.label(4), -1000, 95)]


def test_a_resume_after_the_open_does_not_bring_back_an_order_for_that_day(tmp_path):
    world = world_of(tmp_path, BID, A=DIP)
    world.live([0, 1, 2])
    world.command("pause")
    world.wake()
    world.after_open(3)
    world.command("resume")
    world.wake()
    world.live([3, 4])
    assert fills(world) == []


@pytest.mark.parametrize("evenings", [[3, 4, 5], [5]], ids=["then runs", "then is down again"])
@pytest.mark.parametrize("step", [BID, BID_EACH_BAR], ids=["left to rest", "replaced"])
def test_a_bid_fills_once_on_the_day_that_the_daemon_comes_back(tmp_path, step, evenings):
    world = world_of(tmp_path, step, A=DIP)
    world.live([0, 1])
    come_back_in_session(world, 3)
    world.live(evenings)
    assert fills(world) == [(world.label(3), 10, 90)]


def test_a_late_order_replaces_the_resting_one_from_the_next_open_and_follows_a_split(tmp_path):
    step = f"{BID}    if bar.row == 2:\n        return buy(shares=30, limit_price=96.0, good_for=3)\n"
    prices = {"close": [100, 100, 100, 50, 50], "low": [100, 100, 100, 47, 44], "split": [1, 1, 1, 2, 1]}
    world = world_of(tmp_path, step, A=prices | {"open": prices["close"]})
    world.live([0, 1])
    come_back_in_session(world, 3)
    world.live([3, 4])
    assert fills(world) == [(world.label(4), 60, 48)]
