"""Orders and stops at Alpaca over a split."""

import pytest

from tests.bot.paper.brokers.days import resting, terms, trade
from tests.bot.paper.world import World, worked


@pytest.mark.parametrize(("told_by", "theirs"), [("Alpaca", 20), ("Alpaca", 10), ("the user", 20)])
def test_a_known_split_does_not_set_the_stop_off(protected, alpaca, told_by, theirs):
    world = protected(close=[100, 100, 50], split=[1, 1, 2])
    world.clock.sleep(8 * 3600)
    if told_by == "Alpaca":
        alpaca.announcements = [{"target_symbol": "A", "old_rate": "1", "new_rate": "2", "ex_date": world.label(2)}]
    else:
        world.state("split", "A", value=2.0, date=world.label(2))
    world.wake()
    alpaca.positions["A"], alpaca.announcements = theirs, []
    world.after_open(2)
    assert world.wake() == {} and resting(alpaca) == [("sell", str(theirs), None, "45")]
    world.evening(2)
    assert world.holdings() == {"A": 20} and resting(alpaca) == [("sell", str(theirs), None, "45")]


def test_a_resting_order_goes_through_a_split(scripted, alpaca):
    alpaca.announcements = [{"target_symbol": "A", "old_rate": "1", "new_rate": "2", "ex_date": "2024-01-03"}]
    prices = {"close": [100, 50, 44], "open": [100, 50, 50], "split": [1, 2, 1]}
    world = scripted('{(0, "A"): buy(shares=10, limit_price=90, good_for=2)}', A=prices)
    assert trade(world, [1, 2]) == [(2, 20, 45, "signal")]
    assert [terms(order) for order in alpaca.posts()] == [("buy", "20", "45", None)] * 2


def test_an_entry_on_the_day_of_a_split_gets_its_stop_in_the_new_shares(scripted, alpaca):
    alpaca.announcements = [{"target_symbol": "A", "old_rate": "1", "new_rate": "2", "ex_date": "2024-01-03"}]
    world = scripted('{(0, "A"): buy(shares=10, stop_loss_price=90)}', A={"close": [100, 50], "split": [1, 2]})
    assert trade(world, [1]) == [(1, 20, 50, "signal")] and resting(alpaca) == [("sell", "20", None, "45")]


def announce(alpaca, ratio, day):
    alpaca.announcements = [{"target_symbol": "A", "old_rate": "1", "new_rate": str(ratio), "ex_date": day}]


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


def test_stops_go_out_even_if_alpaca_lists_no_splits_any_more(protected, alpaca):
    alpaca.meddle = lambda call, answer: (410, {"message": "gone"}) if "announcements" in call.path else answer()
    protected(close=[100, 100])
    assert resting(alpaca) == [("sell", "10", None, "90")]


def test_a_split_that_alpaca_announces_after_the_open_takes_back_what_rests_in_the_old_shares(scripted, alpaca):
    script = '{(0, "A"): buy(shares=10, limit_price=90, good_for=3)}'
    world = scripted(script, A={"close": [100, 200, 200], "split": [1, 0.5, 1]})
    with world.daemon():
        world.after_open(1)
        assert world.wake() == {} and resting(alpaca) == [("buy", "10", "90", None)]
        alpaca.announcements = [{"target_symbol": "A", "old_rate": "2", "new_rate": "1", "ex_date": world.label(1)}]
        world.clock.sleep(31 * 60)
        assert world.wake() == {} and resting(alpaca) == []
        assert "in the old shares" in dict(world.alerts)["Orders not filled"]
        assert world.evening(1) == {} and resting(alpaca) == [("buy", "5", "180", None)]
