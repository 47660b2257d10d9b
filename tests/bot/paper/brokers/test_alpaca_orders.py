"""Priced orders, stops and short sales at Alpaca."""

import numpy as np
import pytest

from bot.paper.commands import leave_command
from bot.paper.store.journal import Journal
from tests.bot.paper.brokers.days import SCRIPTED, resting, terms, trade
from tests.bot.paper.brokers.test_brokers import TEN_SHARES
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively, worked
from tests.commands import sinnbot

SIDE = """
import numpy as np
def side(bars):
    return np.where(bars.close >= 100, 0.5, -0.5)
"""


@pytest.mark.parametrize(
    ("call", "kind", "sent", "price"),
    [
        ("buy(shares=10, limit_price=97.128)", "limit", ("buy", "10", "97.12", None), 97.12),
        ("buy(shares=10, stop_price=102.121)", "stop", ("buy", "10", None, "102.13"), 102.13),
        ("buy(shares=10, stop_price=102.121, limit_price=103)", "stop_limit", ("buy", "10", "103", "102.13"), 102.13),
        ("sell(shares=10, limit_price=102.121)", "limit", ("sell", "10", "102.13", None), 102.13),
        ("sell(shares=10, stop_price=97.128)", "stop", ("sell", "10", None, "97.12"), 97.12),
    ],
)
def test_a_priced_order_goes_as_its_own_type_on_a_tick(scripted, alpaca, call, kind, sent, price):
    world = scripted(
        f'{{(0, "A"): {call}}}', "short = true", A={"close": [100, 100], "low": [100, 95], "high": [100, 105]}
    )
    assert resting(alpaca) == [sent] and alpaca.posts()[0]["type"] == kind
    assert trade(world, [1]) == [(1, 10 if sent[0] == "buy" else -10, price, "signal")]


def test_an_order_that_rests_is_sent_each_evening_until_it_expires(scripted, alpaca):
    world = scripted('{(0, "A"): buy(shares=10, limit_price=90, good_for=3)}', A={"close": [100] * 4 + [80]})
    assert trade(world, range(1, 5)) == [] and len(alpaca.posts()) == 3
    assert world.sql("SELECT status FROM order_status ORDER BY time") == [("carried",), ("carried",), ("unfilled",)]


def test_only_what_is_left_of_a_resting_order_is_sent_again(scripted, alpaca):
    alpaca.portion = lambda order: 0.6 if order["qty"] == "10" else 1.0
    world = scripted('{(0, "A"): buy(shares=10, limit_price=90, good_for=9)}', A={"close": [100, 89, 88, 87]})
    assert trade(world, [1, 2, 3]) == [(1, 6, 89, "signal"), (2, 4, 88, "signal")]


@pytest.mark.parametrize(("rule", "sent"), [("cash = 1000", {"B": "10", "A": "2"}), ("max_positions = 1", {"B": "10"})])
def test_cash_and_places_go_by_priority_at_each_orders_own_price(scripted, alpaca, rule, sent):
    script = '{(0, "A"): buy(shares=10, limit_price=90), (0, "B"): buy(shares=10, limit_price=80, priority=1)}'
    scripted(script, rule, A={"close": [100]}, B={"close": [100]})
    assert {order["symbol"]: order["qty"] for order in alpaca.working()} == sent


@pytest.mark.parametrize(("portion", "short"), [(1.0, 0), (0.5, 1)])
def test_a_cut_is_shown_and_told_apart_from_a_partial_fill(scripted, alpaca, portion, short):
    world = scripted('{(0, "A"): buy(shares=10, limit_price=90)}', "cash = 400", A={"close": [100, 89]})
    status, why = (sinnbot("paper", *words, "--db", world.log).out for words in (["status"], ["why", "A"]))
    assert "4 (10 decided)" in status and "sent as 4, accepted" in why
    alpaca.portion = lambda order: portion
    world.live([1])
    assert (
        world.audit()
        .causes["the broker's fills"]
        .endswith(f"Orders cut for want of cash: 1. Orders that it filled short of what was sent: {short}.")
    )


def test_an_order_for_the_close_is_sent_just_before_it_and_the_stop_stands_until_then(scripted, alpaca):
    script = '{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): flatten(at_close=True)}'
    world = scripted(script, A={"close": [100, 100, 104], "open": [100, 100, 101]})
    trade(world, [1])
    assert resting(alpaca) == [("sell", "10", None, "90")]
    assert trade(world, [2])[1:] == [(2, -10, 104, "signal")]


@pytest.mark.parametrize(
    ("rule", "last", "sold"),
    [
        ("stop_loss = 0.1", {"low": 85}, (90, "stop loss")),
        ("stop_loss = 0.1", {"open": 80, "low": 80}, (80, "stop loss")),
        ("trailing_stop = 0.1", {"low": 85}, (99, "trailing stop")),
        ("take_profit = 0.2", {"high": 125}, (120, "take profit")),
        ("stop_loss = 0.1\ntake_profit = 0.2", {"high": 125}, (120, "take profit")),
        ("stop_loss = 0.1\ntake_profit = 0.2", {"low": 85}, (90, "stop loss")),
    ],
)
def test_a_stop_of_the_rules_sells_and_locks_as_in_a_backtest(tmp_path, alpaca, rule, last, sold):
    fields = {name: np.full(7, 100.0) for name in ("open", "high", "low", "close")}
    fields["high"][1] = 110
    for name, price in last.items():
        fields[name][2] = price
    world = World(tmp_path, worked(A=fields), f"{TEN_SHARES}cooldown = 2\n{rule}\n", alpaca)
    world.evening(0)
    assert trade(world, range(1, 7)) == [(1, 10, 100, "target"), (2, -10, *sold), (5, 10, 100, "target")]


def test_an_entry_has_its_stops_on_its_first_day_and_they_lock_nothing(scripted):
    entry = "buy(shares=10, stop_loss_price=95.006, take_profit_price=120)"
    world = scripted(f'{{(0, "A"): {entry}, (1, "A"): {entry}}}', A={"close": [100] * 3, "low": [100, 90, 100]})
    assert trade(world, [1, 2]) == [(1, 10, 100, "signal"), (1, -10, 95, "stop loss"), (2, 10, 100, "signal")]


def test_a_stop_that_is_already_passed_sells_at_the_market_after_the_open(scripted, alpaca):
    script = '{(0, "A"): buy(shares=10), (1, "A"): move_stops(stop_loss_price=105, take_profit_price=120)}'
    world = scripted(script, A={"close": [100, 100, 101]})
    trade(world, [1])
    assert resting(alpaca) == [] and trade(world, [2])[1:] == [(2, -10, 101, "stop loss")]


@pytest.mark.parametrize(
    ("day", "fills", "left"),
    [
        ({"high": [100, 100, 106]}, [(2, 5, 105, "signal")], [("sell", "15", None, "96")]),
        ({"high": [100, 100, 106], "low": [100, 100, 85]}, [(2, -10, 90, "stop loss")], []),
    ],
    ids=["it adds", "it is stopped first"],
)
def test_an_order_to_add_rests_beside_the_stop(scripted, alpaca, day, fills, left):
    script = (
        '{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): buy(shares=5, stop_price=105, stop_loss_price=96)}'
    )
    world = scripted(script, A={"close": [100] * 3, **day})
    assert trade(world, [1, 2])[1:] == fills and resting(alpaca) == left


@pytest.mark.parametrize(
    ("leave", "day", "sold"),
    [
        ("limit_price=105", {"high": [100, 100, 106]}, (105, "signal")),
        ("limit_price=105", {"low": [100, 100, 85]}, (90, "stop loss")),
        ("stop_price=95", {"low": [100, 100, 85]}, (95, "signal")),
        ("stop_price=88", {"low": [100, 100, 85]}, (90, "stop loss")),
    ],
)
def test_a_priced_exit_shares_one_order_with_the_stop(scripted, leave, day, sold):
    script = f'{{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): flatten({leave})}}'
    assert trade(scripted(script, A={"close": [100] * 3, **day}), [1, 2])[1:] == [(2, -10, *sold)]


def test_a_priced_sale_of_a_part_is_rejected_and_the_stop_stays(scripted, alpaca):
    script = '{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): sell(shares=4, limit_price=105)}'
    world = scripted(script, A={"close": [100] * 2})
    assert "beside the holding's stops" in world.live([1])["A in main"] and world.titles("Orders not")
    assert resting(alpaca) == [("sell", "10", None, "90")]


def test_a_step_that_asked_for_that_in_the_past_is_refused_before_its_first_order(tmp_path, alpaca):
    script = '{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): flatten(stop_price=95, limit_price=94), '
    (tmp_path / "mine.py").write_text(SCRIPTED.replace("SCRIPT", script + '(3, "A"): buy(shares=1)}'))
    bars = worked(A={"close": [100] * 4, "volume": 1e9})
    world = World(tmp_path, bars, '[accounts.main]\nstrategy = "mine.py:scripted"\n', alpaca)
    problem = world.evening(3)["account main"]
    assert "beside the holding's stops" in problem and f"in A on {world.label(1)}" in problem and not alpaca.posts()


def test_stops_of_the_rules_make_the_trades_of_the_built_in_broker(tmp_path, alpaca):
    config = f"{RISE_FALL}shares = 10\ntrailing_stop = 0.02\ntake_profit = 0.03\ncooldown = 2\n"
    bars = lively(5, 25, symbols=4)
    outside, built_in = (
        World(tmp_path / "a", bars, config, alpaca),
        World(tmp_path / "b", bars, f"slippage_bps = 0\n{config}"),
    )
    outside.evening(10)
    trade(outside, range(11, 25))
    with built_in.daemon():
        built_in.live(range(10, 25))
    query = "SELECT time, symbol, shares, reason, price FROM fills ORDER BY 1, 2, id"
    theirs, ours = outside.sql(query), built_in.sql(query)
    assert {"trailing stop", "take profit"} <= {fill[3] for fill in ours}
    assert theirs == [(*fill[:4], pytest.approx(fill[4], abs=0.01)) for fill in ours]


def test_a_fraction_that_a_pair_cannot_hold_is_sold_after_it(tmp_path, alpaca):
    config = f"{HOLD}whole_shares = false\nshares = 10.5\nstop_loss = 0.1\ntake_profit = 0.1\n"
    world = World(tmp_path, worked(A={"close": [100, 100, 88], "open": 100}), config, alpaca)
    world.evening(0)
    assert trade(world, [1, 2])[1:] == [(2, -10, 90, "stop loss"), (2, -0.5, 88, "stop loss")]


@pytest.mark.parametrize("trouble", ["a pause", "a strategy that fails", "no bar"])
def test_the_stop_is_there_without_a_new_opinion(protected, trouble):
    world = protected(close=[100, 100, 100, 85], open=100)
    if trouble == "a pause":
        world.command("pause")
    elif trouble == "a strategy that fails":
        (world.folder / "mine.py").write_text("def always(bars):\n    raise ValueError\n")
    world.after_open(2)
    world.wake()
    if trouble != "no bar":
        world.publish(2)
    world.after_close(2)
    world.wake()
    for _ in world.trading_day(3):
        world.wake()
    assert world.fills()[1:] == [(world.label(3), "A", -10, 90)] and not world.audit().faults


def test_flatten_takes_the_stop_back_before_it_sells(protected, alpaca):
    world = protected(close=[100, 100, 80])
    world.command("flatten")
    assert world.wake() == {} and resting(alpaca) == [("sell", "10", None, None)]
    assert trade(world, [2])[1:] == [(2, -10, 80, "flattened")]


def test_a_stop_that_is_cancelled_by_hand_comes_back_but_a_refused_one_not_for_ever(protected, alpaca):
    world = protected(close=[100] * 3)
    world.after_open(2)
    alpaca.working()[0]["status"] = "canceled"
    assert world.wake() == {} and resting(alpaca) == [("sell", "10", None, "90")]
    alpaca.working()[0]["status"], alpaca.untradable, before = "canceled", {"A"}, len(alpaca.posts())
    with world.daemon():
        problems = [world.wake() for _ in range(6)]
    assert len(alpaca.posts()) == before + 3 and "rejected" in problems[-1]["A in main"]


@pytest.mark.parametrize(
    ("command", "held"), [(["pause"], {"A": 10}), (["flatten"], {}), (["flatten", "A"], {"B": 5})], ids=str
)
def test_a_command_during_the_session_cancels_the_entries_and_keeps_the_stop(scripted, alpaca, command, held):
    add = "buy(shares=5, limit_price=95, good_for=5)"
    script = f'{{(0, "A"): buy(shares=10, stop_loss_price=90), (1, "A"): {add}, (1, "B"): {add}}}'
    world = scripted(script, **{name: {"close": [100] * 4, "low": [100, 100, 94, 94]} for name in "AB"})
    trade(world, [1])
    for moment, _ in enumerate(world.trading_day(2)):
        if moment == 1:
            world.command(*command)
        assert world.wake() == {}
        if moment == 1:
            assert [terms(each)[::3] for each in alpaca.working() if each["symbol"] == "A"] == [("sell", "90")]
    trade(world, [3])
    assert world.holdings() == held


def test_flatten_after_the_days_stop_sells_nothing_twice(protected, alpaca):
    world = protected(close=[100, 100, 85, 85])
    world.after_open(2)
    world.command("flatten")
    assert world.wake() == {}
    world.after_close(2)  # and the bar is late
    world.wake()
    assert resting(alpaca) == []
    world.evening(2)
    assert trade(world, [3])[1:] == [(2, -10, 85, "stop loss")]


@pytest.fixture
def two_sided(tmp_path, alpaca):
    def make(closes, rules=""):
        (tmp_path / "mine.py").write_text(SIDE)
        config = f'[accounts.main]\nstrategy = "mine.py:side"\nshort = true\n{rules}\n'
        return World(tmp_path, worked(A=closes), config, alpaca)

    return make


def test_a_flip_is_two_orders(two_sided, alpaca):
    world = two_sided([100, 99, 100, 100, 100], "shares = 10")
    world.evening(0)
    assert [fill[:2] for fill in trade(world, range(1, 5))] == [(1, 10), (2, -10), (2, -10), (3, 10), (3, 10)]
    assert len(alpaca.posts()) == 5


def test_a_short_position_is_in_whole_shares_and_has_its_stop_above(two_sided, alpaca):
    world = two_sided({"close": [90, 90, 99.5], "open": 90}, "whole_shares = false\nstop_loss = 0.1")
    world.evening(0)
    assert trade(world, [1, 2]) == [(1, -555, 90, "target"), (2, 555, 99, "stop loss")]


def test_a_stock_that_alpaca_does_not_lend_is_still_sold_down_to_nothing(two_sided, alpaca):
    world, alpaca.not_lent = two_sided([100, 99, 99]), {"A"}
    world.evening(0)
    assert "does not lend A" in world.live([1, 2])["A in main"]
    assert world.holdings() == {} and not world.audit().faults


@pytest.mark.parametrize(("theirs", "bought"), [(5000, 19), (1500, 14)])
def test_a_deposit_is_spent_only_as_far_as_alpaca_has_the_cash(tmp_path, alpaca, theirs, bought):
    world, alpaca.cash = World(tmp_path, worked(A=[100] * 4), f"{HOLD}cash = 1000\n", alpaca), theirs
    world.evening(0)
    with Journal.amending(world.log) as journal:
        leave_command(journal, "deposit", world.clock.now(), amount=1000)
    world.wake()
    world.live([1, 2, 3])
    assert world.holdings() == alpaca.positions == {"A": bought} and alpaca.cash >= 0 and not world.audit().faults


def test_many_stops_are_watched_with_one_call(tmp_path, alpaca):
    world = World(tmp_path, worked(**{name: [100] * 3 for name in "ABCDEF"}), f"{TEN_SHARES}stop_loss = 0.1\n", alpaca)
    world.evening(0)
    world.live([1])
    world.after_open(2)
    with world.daemon():
        world.wake()
        alpaca.calls.clear()
        assert world.wake() == {} and len(alpaca.calls) == 1 and len(alpaca.working()) == 6


def test_the_alert_for_a_partial_fill_does_not_blame_an_earlier_cut(scripted, alpaca):
    alpaca.portion = lambda order: 0.5
    world = scripted('{(0, "A"): buy(shares=11)}', "cash = 1050", A={"close": [100] * 3})
    world.live([1])
    assert dict(world.alerts)["Orders not filled"].endswith(" after 5 of 10 shares had filled.")
