"""Which open the sales of `paper flatten` get, on intraday bars."""

import pandas as pd
import pytest

from tests.bot.paper.test_intraday import TRAILING, flat_day
from tests.bot.paper.world import HOLD
from tests.data.readers.vendors.exchange import new_york


@pytest.mark.parametrize(
    ("feed", "symbol", "bought", "command", "sold"),
    [
        ("alpaca-iex", None, "10:05", "10:07", "10:10"),
        ("alpaca-iex", "A", "10:05", "10:07", "10:10"),
        ("alpaca", None, "10:05", "10:12", "10:15"),
    ],
)
def test_flatten_has_the_first_open_after_the_command_though_an_order_is_under_way(
    day, feed, symbol, bought, command, sold
):
    world = day(feed, f"slippage_bps = 0\n{HOLD}")
    with world.daemon():
        world.run("2024-11-26 10:00", f"2024-11-26 {command}")
        world.exchange.at(f"2024-11-26 {command}")
        world.command("flatten", symbol)
        assert world.wake() == {} and not world.fills()
        world.run(f"2024-11-26 {command}", "2024-11-26 10:45")
    opens = world.exchange.truth("A", 5, f"2024-11-26 {bought}", f"2024-11-26 {sold}")["open"].iloc[[0, -1]]
    assert [(pd.Timestamp(time), price) for time, name, _, price in world.fills() if name == "A"] == list(opens.items())
    assert list(world.holdings()) == (["B"] if symbol else []) and world.causes() == {"delay", "commands"}


@pytest.mark.parametrize("wakes_from", ["10:10", "10:15", "10:30"])
@pytest.mark.parametrize(
    ("first", "second", "sold"),
    [
        (None, ("resume",), {"A": "15:10", "B": "15:10"}),
        (None, ("pause",), {"A": "15:10", "B": "15:10"}),
        ("A", ("flatten", "B"), {"A": "15:10", "B": "15:15"}),
    ],
)
def test_neither_a_later_command_nor_a_late_bar_moves_a_sale_whose_open_has_passed(
    day, first, second, sold, wakes_from
):
    world = day("alpaca-iex", HOLD, span=("2024-11-26", "2024-11-26"))
    with world.daemon():
        world.at("2024-11-26 10:00:40")
        for time, command in ("10:07", ("flatten", first)), ("10:10:20", second):
            world.exchange.at(f"2024-11-26 {time}")
            world.command(*command)
            world.wake()
        world.run(f"2024-11-26 {wakes_from}", "2024-11-26 10:45")
        assert {symbol: time[11:16] for time, symbol, shares, _ in world.fills() if shares < 0} == sold
        assert sum(shares < 0 for _, _, shares, _ in world.fills()) == 2 and not world.audit().faults
        assert bool(world.holdings()) == (second == ("resume",))
        before = world.equity()
        world.exchange.trades["A"].loc[new_york("2024-11-26 10:10"), ["open", "low"]] *= 0.99
        world.run("2024-11-26 10:50", "2024-11-26 10:50")
    assert world.equity() < before - 100 and not world.audit().faults


def test_flatten_does_not_wait_behind_a_moved_stop(day):
    world = flat_day(day, "alpaca-iex", TRAILING.format(90))
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:36")
        world.exchange.at("2024-11-26 10:37")
        world.command("flatten")
        world.run("2024-11-26 10:37", "2024-11-26 10:50")
    assert [time[11:16] for time, _, shares, _ in world.fills() if shares < 0] == ["15:40"]
    assert not world.audit().faults


def test_a_strategys_orders_gain_no_time_from_a_flatten_beside_them(day):
    world = flat_day(day, "alpaca-iex", "    return buy(shares=1)")
    world.configure(world.config_file.read_text().replace('trade = ["A"]', ""))
    with world.daemon():
        world.run("2024-11-26 10:00", "2024-11-26 10:06")
        world.exchange.at("2024-11-26 10:07")
        world.command("flatten", "A")
        world.run("2024-11-26 10:07", "2024-11-26 10:30")
    world.assert_no_fill_precedes_its_order()
    assert list(world.holdings()) == ["B"]
