"""Orders and stops at Alpaca over a split."""

import pytest

from tests.bot.paper.brokers.days import resting, terms, trade
from tests.bot.paper.brokers.test_brokers import TEN_SHARES
from tests.bot.paper.world import World, worked
from tests.data.readers.alpaca.fake_market_data import dividend, split


@pytest.mark.parametrize(("told_by", "theirs"), [("Alpaca", 20), ("Alpaca", 10), ("the user", 20)])
def test_a_known_split_does_not_set_the_stop_off(protected, alpaca, told_by, theirs):
    world = protected(close=[100, 100, 50], split=[1, 1, 2])
    world.clock.sleep(8 * 3600)
    if told_by == "Alpaca":
        announce(alpaca, 2, world.label(2))
    else:
        world.state("split", "A", value=2.0, date=world.label(2))
    world.wake()
    alpaca.positions["A"], alpaca.actions = theirs, []
    world.after_open(2)
    assert world.wake() == {} and resting(alpaca) == [("sell", str(theirs), None, "45")]
    world.evening(2)
    assert world.holdings() == {"A": 20} and resting(alpaca) == [("sell", str(theirs), None, "45")]


def test_a_resting_order_goes_through_a_split(scripted, alpaca):
    announce(alpaca, 2, "2024-01-03")
    prices = {"close": [100, 50, 44], "open": [100, 50, 50], "split": [1, 2, 1]}
    world = scripted('{(0, "A"): buy(shares=10, limit_price=90, good_for=2)}', A=prices)
    assert trade(world, [1, 2]) == [(2, 20, 45, "signal")]
    assert [terms(order) for order in alpaca.posts()] == [("buy", "20", "45", None)] * 2


def test_an_entry_on_the_day_of_a_split_gets_its_stop_in_the_new_shares(scripted, alpaca):
    announce(alpaca, 2, "2024-01-03")
    world = scripted('{(0, "A"): buy(shares=10, stop_loss_price=90)}', A={"close": [100, 50], "split": [1, 2]})
    assert trade(world, [1]) == [(1, 20, 50, "signal")] and resting(alpaca) == [("sell", "20", None, "45")]


def announce(alpaca, ratio, day):
    alpaca.actions = [split("A", day, ratio)]


@pytest.mark.parametrize(
    ("entry", "then", "ratio", "fills"),
    [
        ("buy(shares=10)", "flatten()", 7, [-70]),
        ("buy(shares=10)", "flatten(at_close=True)", 7, [-70]),
        ("buy(shares=10, stop_loss_price=90)", "flatten(at_close=True)", 7, [-70]),
        ("buy(shares=10)", "flatten()", 0.25, [-2]),
        ("buy(shares=10)", "sell(shares=3)", 0.25, [-1]),
        ("buy(shares=10)", "buy(shares=3)", 0.25, [1]),
        ("buy(shares=10)", "buy(shares=5)", 7, [35]),
        ("buy(shares=10)", "sell(shares=18)", 0.25, [-2, -2]),
        ("sell(shares=124)", "flatten()", 0.25, [31]),
        ("None", "sell(weight=0.8)", 0.25, [-200]),
        ("None", "buy(weight=1.0)", 0.25, [242]),  # 3% is left spare
    ],
)
def test_an_order_without_a_price_goes_in_the_new_shares(scripted, alpaca, entry, then, ratio, fills):
    announce(alpaca, ratio, "2024-01-04")
    prices = {"close": [100, 100, 100 / ratio], "split": [1, 1, ratio]}
    world = scripted(f'{{(0, "A"): {entry}, (1, "A"): {then}}}', "short = true", A=prices)
    trade(world, [1])
    assert resting(alpaca) == []
    alpaca.positions["A"] = int(alpaca.positions.get("A", 0) * ratio)
    assert [shares for row, shares, *_ in trade(world, [2]) if row == 2] == fills and alpaca.cash >= 0


def test_a_target_that_is_met_over_a_split_is_not_ordered_again(tmp_path, alpaca):
    announce(alpaca, 2, "2024-01-03")
    (tmp_path / "mine.py").write_text("def half(bars):\n    return bars.close * 0 + 0.5\n")
    bars = worked(A={"close": [100, 49, 49], "open": [100, 50, 49], "split": [1, 2, 1]})
    world = World(tmp_path, bars, '[accounts.main]\nstrategy = "mine.py:half"\n', alpaca)
    world.evening(0)
    assert trade(world, [1, 2]) == [(1, 1000, 50, "target")]


def test_a_buy_waits_for_the_cash_of_a_sale_that_waits_for_a_split(scripted, alpaca):
    announce(alpaca, 2, "2024-01-04")
    script = '{(0, "A"): buy(shares=9), (1, "A"): flatten(), (1, "B"): buy(shares=9)}'
    world = scripted(script, "cash = 1000", A={"close": [100, 100, 50], "split": [1, 1, 2]}, B={"close": [100] * 3})
    trade(world, [1])
    alpaca.positions["A"] = 18
    trade(world, [2])
    assert world.holdings() == {"B": 9}


def test_an_order_that_went_before_the_split_was_known_is_cancelled(protected, alpaca):
    world = protected(close=[100, 100, 500, 500], split=[1, 1, 0.2, 1])
    world.command("flatten")
    world.wake()
    world.clock.sleep(8 * 3600)
    world.state("split", "A", value=0.2, date=world.label(2))
    world.wake()
    assert resting(alpaca) == [] and world.titles("Orders not")
    alpaca.positions["A"] = 2
    assert world.live([2, 3]) == {} and world.holdings() == {} and alpaca.positions == {"A": 0}


@pytest.mark.parametrize(
    "reply", [(404, {"message": "gone"}), (500, "<html>"), (200, {"corporate_actions": 7})], ids=str
)
def test_splits_that_cannot_be_read_are_a_problem_and_the_stops_still_go_out(protected, alpaca, reply):
    world = protected(close=[100] * 3)
    alpaca.meddle = lambda call, answer: reply if "corporate" in call.path else answer()
    with world.daemon():
        assert "split" in world.evening(2)["account main"] and resting(alpaca) == [("sell", "10", None, "90")]
        assert "split" in world.wake()["account main"] and not world.status()["healthy"]
        alpaca.meddle = lambda call, answer: answer()
        assert world.wake() == {}


@pytest.mark.parametrize(
    "oddity", [{"old_rate": 0}, {"new_rate": None}, {"new_rate": -1}, {"ex_date": "soon"}], ids=str
)
def test_an_odd_record_of_another_company_loses_no_split(tmp_path, alpaca, oddity):
    bars = worked(A=[100] * 3, B={"close": [100, 100, 50], "split": [1, 1, 2]})
    world = World(tmp_path, bars, f"{TEN_SHARES}stop_loss = 0.1\n", alpaca)
    world.evening(0)
    kind, record = split("A", world.label(2), 3)
    alpaca.actions = [(kind, record | oddity), dividend("B", "2023-12-01", 0.1), split("B", world.label(2), 2)]
    world.live([1])
    alpaca.positions["B"] = 20
    world.after_open(2)
    problem = world.wake()["account main"]
    assert "A" in problem and "split" in problem
    assert resting(alpaca) == [("sell", "10", None, "90"), ("sell", "20", None, "45")]


def test_a_split_that_alpaca_announces_after_the_open_takes_back_what_rests_in_the_old_shares(scripted, alpaca):
    script = '{(0, "A"): buy(shares=10, limit_price=90, good_for=3)}'
    world = scripted(script, A={"close": [100, 200, 200], "split": [1, 0.5, 1]})
    with world.daemon():
        world.after_open(1)
        assert world.wake() == {} and resting(alpaca) == [("buy", "10", "90", None)]
        announce(alpaca, 0.5, world.label(1))
        world.clock.sleep(31 * 60)
        assert world.wake() == {} and resting(alpaca) == []
        assert "in the old shares" in dict(world.alerts)["Orders not filled"]
        assert world.evening(1) == {} and resting(alpaca) == [("buy", "5", "180", None)]
