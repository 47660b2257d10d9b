"""Whatever goes wrong at Alpaca with one order, the other orders go on and each holding keeps its stop."""

from datetime import timedelta

import pytest

from tests.bot.paper.brokers.days import resting, terms, trade
from tests.bot.paper.brokers.fake_alpaca import DROP, SERVER_ERROR
from tests.bot.paper.brokers.test_brokers import TEN_SHARES
from tests.bot.paper.world import NYSE, World, worked

ENTRY = "buy(shares=10, stop_loss_price=90)"
STOP = ("sell", "10", None, "90")
ALL_AT_THE_CLOSE = """
import numpy as np
from strategies import buy, per_bar, sell
def closing(bars):
    return per_bar(step, row=np.cumsum(np.ones_like(bars.close), axis=0) - 1)
def step(bar, position, account):
    if bar.row == 0:
        return buy(shares=10, stop_loss_price=9, take_profit_price=20)
    if bar.row == 1:
        return sell(shares=SOLD, at_close=True)
"""


def stops(alpaca):
    """Return the shares under a stop in each symbol that has one."""
    return {order["symbol"]: float(order["qty"]) for order in alpaca.working() if terms(order)[3]}


def fail(alpaca, is_victim, reply=SERVER_ERROR):
    alpaca.meddle = lambda call, answer: reply if is_victim(call) else answer()


def is_sale(call):
    return call.method == "POST" and call.body["type"] == "market"


def near_the_close(world, row, minutes):
    world.after_open(row)
    world.clock.time = NYSE.close(world.day(row)) - timedelta(minutes=minutes)


@pytest.fixture
def three(scripted):
    """Ten shares each of A, B and C with stops at 90, on the evening of row 1, when the step asks for `then`."""

    def make(then, **fields):
        script = ", ".join(f'(0, "{name}"): {ENTRY}, (1, "{name}"): {then}' for name in "ABC")
        world = scripted(f"{{{script}}}", **{name: {"close": [100] * 4, **fields} for name in "ABC"})
        trade(world, [1])
        return world

    return make


@pytest.mark.parametrize(
    ("call", "day", "fills"),
    [
        ("buy(shares=10, stop_price=90)", {"open": 104}, [(1, 10, 104)]),
        ("buy(shares=10, stop_price=100)", {"open": 101}, [(1, 10, 101)]),
        ("buy(shares=10, stop_price=98)", {"open": 95, "high": 99}, [(1, 10, 98)]),
        ("buy(shares=10, stop_price=98)", {"open": 95}, []),
        ("buy(shares=10, stop_price=98, limit_price=101)", {"open": 104, "low": 100}, [(1, 10, 101)]),
        ("sell(shares=10, stop_price=110)", {"open": 97}, [(1, -10, 97)]),
        ("sell(shares=10, stop_price=110, limit_price=99)", {"open": 97}, []),
    ],
)
def test_a_stop_order_that_the_close_has_passed_fills_as_in_a_backtest(scripted, call, day, fills):
    prices = {name: [100, day.get(name, day["open"])] for name in ("open", "high", "low", "close")}
    world = scripted(f'{{(0, "A"): {call}}}', "short = true", A=prices)
    assert [fill[:3] for fill in trade(world, [1])] == fills


def test_a_passed_buy_stop_cannot_overdraw_the_account(scripted, alpaca):
    alpaca.cash = 1000
    world = scripted('{(0, "A"): buy(shares=10, stop_price=50)}', "cash = 1000", A={"close": [100, 110]})
    assert trade(world, [1]) == [(1, 9, 110, "signal")] and alpaca.cash >= 0


def test_a_stop_order_that_is_passed_after_hours_is_tried_once_and_then_waits_for_the_open(scripted, alpaca):
    alpaca.meddle = lambda call, answer: (alpaca.is_open or alpaca.prices.update(A=103), answer())[1]
    world = scripted('{(0, "A"): buy(shares=10, stop_price=102)}', A={"close": [100, 103]})
    assert world.wake() == {} and len(alpaca.posts()) == 1
    assert trade(world, [1]) == [(1, 10, 103, "signal")]


@pytest.mark.parametrize("rule", ["", "take_profit = 0.5"])
def test_a_stop_that_is_passed_on_its_way_to_alpaca_sells_at_the_market(tmp_path, alpaca, rule):
    world = World(tmp_path, worked(A=[100] * 2), f"{TEN_SHARES}stop_loss = 0.1\n{rule}\n", alpaca)
    world.evening(0)
    world.after_open(1)
    alpaca.meddle = lambda call, answer: (call.method == "POST" and alpaca.move({"A": 89}), answer())[1]
    assert world.wake() == {} and alpaca.positions == {"A": 0}
    world.evening(1)
    assert world.sql("SELECT shares, price, reason FROM fills ORDER BY id")[1:] == [(-10, 89, "stop loss")]


def test_a_short_position_is_closed_after_a_gap_over_the_limit_that_alpaca_gives_its_stop(scripted):
    script = '{(0, "A"): sell(shares=10, stop_loss_price=110)}'
    world = scripted(script, "short = true", A={"close": [100, 100, 130]})
    assert trade(world, [1, 2])[1:] == [(2, 10, 130, "stop loss")]


@pytest.mark.parametrize("reply", [SERVER_ERROR, DROP, (200, {"id": 1})], ids=str)
@pytest.mark.parametrize("then", ["None", "sell(shares=4)", "buy(shares=4)"])
def test_an_order_that_fails_leaves_the_other_symbols_their_orders_and_stops(scripted, alpaca, then, reply):
    script = ", ".join(f'(0, "{name}"): {ENTRY}, (1, "{name}"): {then}' for name in "ABC")
    world = scripted(f"{{{script}}}", **{name: {"close": [100] * 3} for name in "ABC"})
    fail(alpaca, lambda call: call.body and call.body["symbol"] == "A", reply)
    assert world.live([1])["account main"].startswith("A: ")
    world.live([2])
    held = {"None": 10, "sell(shares=4)": 6, "buy(shares=4)": 14}[then]
    assert world.holdings() == {"A": 10, "B": held, "C": held} and stops(alpaca) == {"B": held, "C": held}


def test_a_delisted_holding_that_breaks_alpacas_lists_leaves_the_others_trading(three, alpaca):
    world = three("None")
    alpaca.delisted = {"A"}
    assert "A: " in world.live([2])["account main"] and stops(alpaca) == {"B": 10, "C": 10}
    world.command("flatten")
    world.wake()
    world.live([3])
    assert world.holdings() == {"A": 10} and alpaca.positions == {"A": 10, "B": 0, "C": 0}


def test_an_order_that_cannot_be_looked_up_holds_up_no_stop_and_is_given_up_in_the_end(three, alpaca):
    world = three("None")
    lost = next(order for order in alpaca.working() if order["symbol"] == "A")
    fail(alpaca, lambda call: call.query.get("client_order_id") == lost["client_order_id"])
    assert "A: " in world.live([2])["account main"] and stops(alpaca) == dict.fromkeys("ABC", 10)
    world.clock.sleep(11 * 60)
    world.wake()
    assert world.sql("SELECT max(time) FROM equity") == [(world.label(2),)] and "stuck" in str(world.alerts)
    assert stops(alpaca) == {"A": 10, "B": 10, "C": 10}


def test_a_fill_is_not_given_up_for_lookups_that_fail_for_a_few_minutes(three, alpaca):
    world = three("None", low=[100, 100, 85, 100])
    world.after_open(2)
    alpaca.move(dict.fromkeys("ABC", 85))
    fail(alpaca, lambda call: "orders" in call.path)
    assert world.evening(2)
    world.clock.sleep(5 * 60)
    assert world.wake()
    fail(alpaca, lambda call: False)
    assert world.wake() == {} and world.holdings() == {} and not world.audit().faults


def test_a_stop_that_cannot_be_cancelled_stays_and_the_other_sales_go(three, alpaca):
    world = three("flatten(at_close=True)")
    stop = next(order for order in alpaca.working() if order["symbol"] == "A")
    fail(alpaca, lambda call: call.method == "DELETE" and stop["id"] in call.path)
    near_the_close(world, 2, 4)
    assert "A: " in world.wake()["account main"]
    assert alpaca.positions == {"A": 10, "B": 0, "C": 0} and stops(alpaca) == {"A": 10}


@pytest.mark.parametrize("reply", [SERVER_ERROR, DROP, (403, {"code": 40310000, "message": "no"})], ids=str)
def test_a_stop_is_back_before_the_next_is_withdrawn_if_its_sale_fails(three, alpaca, reply):
    world = three("flatten(at_close=True)")
    fewest = []
    fail(alpaca, lambda call: fewest.append(len(stops(alpaca))) or is_sale(call), reply)
    near_the_close(world, 2, 4)
    assert world.wake() and min(fewest) == 2 and resting(alpaca) == [STOP] * 3


def test_a_sale_whose_answer_is_lost_does_not_get_its_stop_back(three, alpaca):
    world = three("flatten(at_close=True)")
    alpaca.meddle = lambda call, answer: (answer(), DROP)[1] if is_sale(call) else answer()
    near_the_close(world, 2, 4)
    world.wake()
    assert resting(alpaca) == [] and not any(alpaca.positions.values())


def test_a_stop_that_fills_as_it_is_withdrawn_cancels_the_sale(three, alpaca):
    world = three("flatten(at_close=True)")
    alpaca.meddle = lambda call, answer: (call.method == "DELETE" and alpaca.move(dict.fromkeys("ABC", 85)), answer())[
        1
    ]
    near_the_close(world, 2, 4)
    assert world.wake() == {} and not any(alpaca.positions.values()) and not any(map(is_sale, alpaca.calls))


def test_a_sale_that_keeps_failing_does_not_take_the_stop_away_all_night(protected, alpaca):
    world = protected(close=[100] * 3)
    fail(alpaca, is_sale)
    world.command("flatten")
    with world.daemon():
        for _ in range(6):
            assert world.wake() and resting(alpaca) == [STOP]
    assert sum(map(is_sale, alpaca.calls)) == 2
    fail(alpaca, lambda call: False)
    assert trade(world, [2])[1:] == [(2, -10, 100, "flattened")]


@pytest.mark.parametrize(("then", "shares"), [("sell(shares=4)", 6), ("buy(shares=4)", 10)])
def test_the_shares_that_stay_have_their_stop_beside_an_order_for_the_open(three, alpaca, then, shares):
    three(then)
    assert stops(alpaca) == dict.fromkeys("ABC", shares)


def test_a_holding_keeps_its_stop_while_an_order_to_add_waits_for_cash(scripted, alpaca):
    script = f'{{(0, "A"): {ENTRY}, (0, "B"): {ENTRY}, (1, "A"): buy(shares=9), (1, "B"): flatten()}}'
    world = scripted(script, "cash = 2100", A={"close": [100] * 3}, B={"close": [100] * 3})
    trade(world, [1])
    assert stops(alpaca) == {"A": 10}
    assert trade(world, [2]) and world.holdings() == stops(alpaca) == {"A": 19}


@pytest.fixture
def closing(tmp_path, alpaca):
    """Many holdings of ten shares with stops, on the evening before the step sells `sold` of each at the close."""

    def make(count, sold):
        (tmp_path / "mine.py").write_text(ALL_AT_THE_CLOSE.replace("SOLD", str(sold)))
        bars = worked(**{f"S{number}": [10] * 3 for number in range(count)})
        world = World(tmp_path, bars, '[accounts.main]\nstrategy = "mine.py:closing"\n', alpaca)
        assert world.evening(0) == {}
        world.publish(1)
        world.after_open(1)
        world.after_close(1)
        assert world.wake() == {} and len(stops(alpaca)) == count
        return world

    return make


@pytest.mark.parametrize(("count", "sold", "cancel_seconds"), [(500, 10, 1), (130, 4, 0)])
def test_many_sales_at_the_close_fit_the_rate_limit_and_only_one_stop_is_away_at_a_time(
    closing, alpaca, count, sold, cancel_seconds
):
    world = closing(count, sold)
    alpaca.cancel_delay = timedelta(seconds=cancel_seconds)
    close = NYSE.close(world.day(2))
    withdrawn = {}  # when each stop that is away now was withdrawn
    symbols = {order["id"]: order["symbol"] for order in alpaca.working()}

    def watch(call, answer):
        if call.method == "DELETE":
            withdrawn[symbols[call.path.rpartition("/")[2]]] = world.clock.now()
        elif call.method == "POST" and (sold == 10 or not is_sale(call)):
            waits.append((len(withdrawn), world.clock.now() - withdrawn.pop(call.body["symbol"])))
        return answer()

    waits = []
    alpaca.meddle = watch
    near_the_close(world, 2, 30)
    with world.daemon():
        while world.clock.now() < close - timedelta(minutes=1):
            assert world.wake() == {}
            world.clock.sleep(60)
    assert set(alpaca.positions.values()) == {10 - sold} and not alpaca.throttled
    assert waits == [(1, alpaca.cancel_delay)] * count


def test_sales_at_the_close_for_which_the_daemon_is_too_late_leave_the_stops_alone(closing, alpaca):
    world = closing(100, 10)
    near_the_close(world, 2, 1)
    world.wake()
    held = {symbol: shares for symbol, shares in alpaca.positions.items() if shares}
    assert 0 < len(held) < 100 and stops(alpaca) == held


def test_few_stops_are_withdrawn_while_alpaca_takes_no_orders_at_all(closing, alpaca):
    world = closing(10, 10)
    fail(alpaca, lambda call: call.method == "POST")
    near_the_close(world, 2, 4)
    assert world.wake() and len(stops(alpaca)) == 7
    fail(alpaca, lambda call: False)
    assert world.wake() == {} and not any(alpaca.positions.values())
