"""One suite for both brokers."""

import pytest

from tests.bot.paper.world import HOLD, World, worked

SWITCH = """
import numpy as np
def switch(bars):
    "In Z while it is at least 100, or else in A."
    high = bars.close[:, 1:] >= 100
    return np.hstack([~high, high]) * 0.95
"""
TEN_SHARES = f"{HOLD}shares = 10\n"


@pytest.fixture(params=["built-in", "alpaca"])
def either(request, tmp_path):
    fake = request.getfixturevalue("alpaca") if request.param == "alpaca" else None
    plain = "" if fake else "slippage_bps = 0\nwhole_shares = true\n"
    return lambda bars, config: World(tmp_path, bars, plain + config, fake)


def switching(make, folder):
    (folder / "mine.py").write_text(SWITCH)
    world = make(
        worked(Z=[100, 100, 99, 99, 99], A=[50] * 5), 'cash = 1000\n[accounts.main]\nstrategy = "mine.py:switch"\n'
    )
    if world.alpaca:
        world.alpaca.cash = 1000
    world.evening(0)
    return world


def test_an_order_fills_at_the_next_open(either):
    world = either(worked(A={"close": [100, 105], "open": [99, 103]}), TEN_SHARES)
    world.evening(0)
    assert [order["shares"] for order in world.status()["accounts"]["main"]["orders"]] == [10]
    assert world.live([1]) == {}
    assert world.fills() == [(world.label(1), "A", 10, 103)] and world.status()["accounts"]["main"]["profit"] == 20
    assert world.sql("SELECT status FROM order_status o JOIN fills f ON f.order_id = o.id") == [("filled",)]


def test_a_sale_funds_a_buy_at_the_same_open(either, tmp_path):
    world = switching(either, tmp_path)
    assert world.live([1, 2, 3]) == {}
    assert world.fills()[1:] == [(world.label(3), "Z", -9, 99), (world.label(3), "A", 18, 50)]
    assert not world.audit().faults


def test_pause_takes_back_tonights_order_and_resume_makes_it_again(either):
    world = either(worked(A=[100] * 4), TEN_SHARES)
    world.evening(0)
    world.command("pause")
    world.wake()
    world.live([1, 2])
    assert world.fills() == [] and world.status()["accounts"]["main"]["state"] == "paused"
    world.command("resume")
    world.wake()
    world.live([3])
    assert world.holdings() == {"A": 10} and "commands" in world.causes()


@pytest.mark.parametrize(("minutes", "sold"), [(-60, 2), (60, 3)], ids=["before the open", "after it"])
def test_flatten_sells_at_the_first_open_that_is_still_to_come(either, minutes, sold):
    world = either(worked(A=[100] * 5), TEN_SHARES)
    world.evening(0)
    world.live([1])
    world.after_open(2, minutes) if minutes > 0 else world.after_close(1, 120)
    world.command("flatten")
    world.wake()
    world.live([2, 3, 4])
    assert [(fill[0], fill[2]) for fill in world.fills()] == [(world.label(1), 10), (world.label(sold), -10)]
    assert not world.audit().faults


def test_an_order_whose_open_has_passed_cannot_be_taken_back(either):
    world = either(worked(A=[100] * 3), TEN_SHARES)
    world.evening(0)
    world.after_open(1)
    world.command("pause")
    world.wake()
    world.evening(1)
    assert world.holdings() == {"A": 10}


def test_nothing_leaves_while_the_log_is_locked_and_one_order_fills_after(either, monkeypatch):
    monkeypatch.setattr("bot.paper.store.database.BUSY_SECONDS", 0.01)
    world = either(worked(A=[100] * 2), TEN_SHARES)
    world.publish(0)
    with world.daemon():
        with world.locked():
            assert "locked" in world.evening(0)["log"] and "log" in world.wake()
        assert not (world.alpaca and world.alpaca.posts()) and world.titles("") == ["Trading is held up"]
        world.wake()
        world.live([1])
    assert world.holdings() == {"A": 10} and len(world.fills()) == 1
