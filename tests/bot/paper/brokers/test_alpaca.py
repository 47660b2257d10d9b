"""What only an outside broker can do wrong."""

import json
import os
import re
import threading
from unittest import mock

import pytest
from jsonschema import Draft4Validator

from bot.paper.config.reading import read_config
from bot.paper.daemon.service import serving
from sinnbot_runtime.errors import InputError
from tests.bot.paper.brokers.fake_alpaca import DROP
from tests.bot.paper.brokers.test_brokers import TEN_SHARES, switching
from tests.bot.paper.ordeals import Crash
from tests.bot.paper.world import HOLD, KEYS, World, worked


@pytest.fixture
def world(tmp_path, alpaca):
    return World(tmp_path, worked(A=[100] * 6), TEN_SHARES, alpaca)


def on_post(alpaca, reply):
    alpaca.meddle = lambda call, answer: reply(answer) if call.method == "POST" else answer()


def behave(alpaca):
    alpaca.meddle = lambda call, answer: answer()


def test_dying_between_alpacas_yes_and_the_commit_makes_one_order(world, alpaca):
    def die(database):
        if alpaca.orders:
            raise Crash
        database.driver.commit()

    with mock.patch("bot.paper.store.database.Database.commit", die), pytest.raises(Crash):
        world.evening(0)
    assert world.sql("SELECT status FROM order_status") == [("sending",)]
    world.wake(), world.wake()
    world.live([1])
    assert len(alpaca.posts()) == 1 and world.holdings() == alpaca.positions == {"A": 10}


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.parametrize(
    "reply",
    [(504, "<html>"), (200, "<html>"), (200, {"id": 1}), (500, []), (307, None, ("Location", "/v2/moved")), (403, {})],
    ids=str,
)
def test_an_unclear_answer_is_looked_into_before_anything_is_sent_again(world, alpaca, reply, arrives):
    on_post(alpaca, lambda answer: (arrives and answer(), reply)[1])
    assert "account main" in world.evening(0)
    behave(alpaca)
    assert world.wake() == {}
    assert len(alpaca.orders) == 1 and len(alpaca.posts()) == 2 - arrives
    assert all("moved" not in call.path for call in alpaca.calls)


def test_a_stalled_call_times_out(world, alpaca, monkeypatch):
    monkeypatch.setattr("data.readers.alpaca.client.TIMEOUT", 0.5)
    release = threading.Event()
    on_post(alpaca, lambda answer: (release.wait(20), answer())[1])
    assert "ReadTimeout" in world.evening(0)["account main"]
    release.set()
    monkeypatch.undo()
    assert world.wake() == {} and len(alpaca.orders) == 1


def test_an_order_that_arrives_just_before_its_repeat_is_adopted(world, alpaca):
    on_post(alpaca, lambda answer: (answer(), answer())[1])
    assert world.evening(0) == {} and world.sql("SELECT status FROM order_status") == [("accepted",)]


def test_a_rate_limit_is_waited_out(world, alpaca):
    def limited(answer):
        behave(alpaca)
        return 429, {"message": "too many"}, ("X-RateLimit-Reset", int(world.clock.now().timestamp()) + 7)

    on_post(alpaca, limited)
    assert world.evening(0) == {} and world.clock.slept == 7 and len(alpaca.orders) == 1


def test_it_keeps_under_the_rate_limit_by_itself(tmp_path, alpaca, monkeypatch):
    monkeypatch.setattr("data.readers.alpaca.client.CALLS_A_MINUTE", 5)
    world = World(tmp_path, worked(**{name: [10] for name in "ABCD"}), HOLD, alpaca)
    assert world.evening(0) == {} and len(alpaca.calls) == 15 and world.clock.slept == 120


def test_a_partial_fill_is_booked_and_the_rest_is_ordered_again(world, alpaca):
    alpaca.portion = lambda order: 0.6 if order["qty"] == "10" else 1.0
    world.evening(0)
    world.live([1, 2])
    assert [fill[2] for fill in world.fills()] == [6, 4] and world.causes() <= {"the broker's fills"}
    assert world.titles("Orders not") == ["Orders not filled"]


def test_a_rejection_is_final_announced_and_tried_again_the_next_evening(world, alpaca):
    on_post(alpaca, lambda _: (403, {"code": 40310000, "message": f"no, {KEYS['APCA_API_KEY_ID']}"}))
    assert "rejected" in world.evening(0)["A in main"]
    assert ("Orders not filled", "A: rejected. Alpaca answered 403: no, ***") in world.alerts
    behave(alpaca)
    world.live([1, 2])
    assert world.fills() == [(world.label(2), "A", 10, 100)]
    assert not any(key.encode() in world.log.read_bytes() for key in KEYS.values())


def test_an_unknown_status_is_open_until_it_is_cancelled(world, alpaca):
    world.evening(0)
    (order,) = alpaca.orders.values()
    order["status"] = "thinking"
    assert world.evening(1) == {} and order["status"] == "canceled" and len(alpaca.working()) == 1


@pytest.mark.parametrize("row", [0, 1], ids=["before its open", "after it"])
def test_a_stuck_order_holds_up_only_its_own_symbol_and_can_be_disowned(tmp_path, alpaca, row):
    world = World(tmp_path, worked(A=[100] * 7, B=[50] * 7), TEN_SHARES, alpaca)
    world.evening(0)
    stuck = next(order for order in alpaca.working() if order["symbol"] == "A")
    stuck["status"] = "pending_cancel"
    world.live(range(1, row + 1))
    world.command("flatten")
    assert list(world.wake()) == ["A in main"] and "A: stuck" in str(world.alerts)
    world.live([row + 1])
    assert world.holdings() == {} and len(world.fills()) == 2 * row
    for word in "adopt", "resume":
        world.command(word)
    assert world.live([row + 2, row + 3]) == {} and world.holdings() == {"A": 10, "B": 10}
    assert not world.audit().faults


@pytest.mark.parametrize("gap", [1.02, 1.1, 3])
@pytest.mark.parametrize("their_cash", [100_000, 60_000])
def test_no_gap_overdraws_the_account(tmp_path, alpaca, gap, their_cash):
    world = World(tmp_path, worked(A=[100] + [100 * gap] * 8), HOLD, alpaca)
    alpaca.meddle = lambda call, answer: (answer(), vars(alpaca).update(cash=min(alpaca.cash, their_cash)))[0]
    world.evening(0)
    for _ in world.moments(range(1, 9)):
        world.wake()
        assert alpaca.cash >= 0 and world.status()["accounts"]["main"]["cash"] >= 0
    assert world.holdings()["A"] * 100 * gap > 0.95 * their_cash


def test_assets_are_ordered_only_as_alpaca_trades_them(tmp_path, alpaca):
    world = World(tmp_path, worked(A=[70] * 3, B=[70] * 3, C=[70] * 3), f"{HOLD}whole_shares = false\n", alpaca)
    alpaca.untradable, alpaca.whole_only = {"A"}, {"B"}
    world.evening(0)
    assert "does not trade A" in world.live([1, 2])["A in main"] and not world.status()["healthy"]
    assert {order["symbol"]: order["qty"] for order in alpaca.posts()} == {"B": "476", "C": "476.190428"}


def test_a_replaced_order_is_followed_to_its_successor(world, alpaca):
    alpaca.status = "PAPER_ONLY"
    world.evening(0)
    (order,) = alpaca.working()
    alpaca.orders["other"] = order | {"id": "successor", "client_order_id": "other"}
    order |= {"status": "replaced", "replaced_by": "successor"}
    assert world.live([1, 2]) == {} and world.holdings() == alpaca.positions == {"A": 10}


def test_adopting_ends_a_disagreement_and_keeps_the_wealth(world, alpaca):
    world.evening(0)
    world.live([1])
    alpaca.positions["A"] = 4
    assert "--adopt" in world.live([2])["A in main"]
    world.command("adopt", "A")
    assert world.wake() == {} and world.holdings() == {"A": 4} and world.equity() == 100_000
    assert world.live([3, 4]) == {} and world.holdings() == alpaca.positions and not world.audit().faults


def test_an_order_that_missed_its_open_lapses_instead_of_trading_at_noon(world, alpaca):
    on_post(alpaca, lambda _: DROP)
    world.evening(0)
    behave(alpaca)
    world.after_open(1, minutes=31)
    assert world.wake() == {} and not alpaca.orders and world.sql("SELECT status FROM order_status") == [("lapsed",)]


def test_an_order_decided_in_market_hours_is_not_sent_until_the_close(world, alpaca):
    world.publish(0)
    world.after_open(1, minutes=10)
    assert world.wake() == {} and not alpaca.orders
    world.evening(1)
    world.live([2])
    assert world.fills() == [(world.label(2), "A", 10, 100)] and len(alpaca.orders) == 1


def test_buys_are_cut_to_the_cash_that_the_sales_did_bring(tmp_path, alpaca):
    world = switching(lambda bars, config: World(tmp_path, bars, config, alpaca), tmp_path)
    world.live([1, 2])
    alpaca.portion = lambda order: 0.5 if order["side"] == "sell" else 1.0
    world.after_open(3)
    world.wake()
    assert [order["side"] for order in alpaca.posts()] == ["buy", "sell"]
    world.after_open(3, minutes=15)
    world.wake()
    assert alpaca.posts()[-1]["qty"] == "9" and alpaca.cash >= 0


def test_a_split_that_alpaca_has_not_applied_freezes_the_symbol_until_it_does(tmp_path, alpaca):
    world = World(tmp_path, worked(A={"close": [100, 100, 50, 50, 50], "split": [1, 1, 2, 1, 1]}), TEN_SHARES, alpaca)
    world.evening(0)
    world.live([1])
    world.after_open(2)
    world.command("flatten")
    assert "Alpaca holds 10 A and the log 20" in world.evening(2)["A in main"] and len(alpaca.orders) == 1
    assert "Alpaca holds 10 A and the log 20" in world.audit().faults[0]
    alpaca.positions["A"] = 20
    assert world.live([3, 4]) == {} and world.holdings() == {} and alpaca.positions == {"A": 0}
    assert not world.audit().faults


def test_somebody_elses_open_order_freezes_the_symbol(world, alpaca):
    world.after_close(0)
    alpaca.place({"client_order_id": "by hand", "symbol": "A", "qty": "1", "side": "buy"})
    assert "open order" in world.evening(0)["A in main"] and not alpaca.posts()


def test_a_reset_account_stops_trading(world, alpaca):
    world.evening(0)
    alpaca.id, alpaca.orders = "another", {}
    assert "was reset" in world.live([1])["account main"] and len(alpaca.posts()) == 1
    world.command("adopt")
    assert world.wake() == world.live([2]) == {} and world.holdings() == alpaca.positions == {"A": 10}


def test_more_cash_than_alpaca_has_is_refused(world, alpaca):
    alpaca.cash = 500
    assert "has only 500.00" in world.evening(0)["account main"] and not alpaca.posts()


@pytest.mark.parametrize("setting", ["gross_limit = 2", "borrow_fee = 0.1", "slippage_bps = 1", "interest = 0.01"])
def test_a_setting_that_alpaca_cannot_honour_is_refused_at_the_start(world, setting):
    world.configure(f"{setting}\n{HOLD}")
    with pytest.raises(InputError, match=f"accounts.main: Alpaca cannot honour {setting.split()[0]}"):
        world.wake()
    assert not world.log.exists()


@pytest.mark.parametrize(
    "url",
    [
        "https://api.alpaca.markets",
        "http://paper-api.alpaca.markets",
        "https://paper-api.alpaca.markets.example",
        "https://paper-api.alpaca.markets@live.example",
        "http://127.0.0.1.example",
        "http://127.0.0.1:80@live.example",
    ],
)
def test_only_the_paper_host_or_loopback_is_accepted(tmp_path, url, monkeypatch):
    monkeypatch.setattr("requests.Session.send", None)  # nothing is ever sent from this test
    world = World(tmp_path, worked(A=[1]), f'alpaca_url = "{url}"\n{HOLD}broker = "alpaca"\n')
    with pytest.raises(InputError, match="never trades real money"), world.serving():
        pass


def test_missing_keys_are_named(world):
    with mock.patch.dict(os.environ, APCA_API_KEY_ID=""), pytest.raises(InputError, match="APCA_API_KEY_ID"):
        serving(read_config(world.config_file), world.clock).__enter__()


def test_requests_and_the_fakes_replies_follow_alpacas_specification(tmp_path, alpaca, shared):
    spec = json.loads((shared / "wire/alpaca-trading-openapi.json").read_text(), object_hook=_with_nulls)
    world = World(
        tmp_path,
        worked(**{"BRK-B": [100] * 3}),
        f"{HOLD}whole_shares = false\ncash = 777\nstop_loss = 0.1\ntake_profit = 0.1\n",
        alpaca,
    )
    world.evening(0)
    for command in "pause", "resume":
        world.command(command)
        world.wake()
    assert world.live([1]) == {} and alpaca.positions == {"BRK.B": world.holdings()["BRK-B"]}

    def check(content, value):
        schema = content["content"]["application/json"]["schema"]
        Draft4Validator(schema | {"components": spec["components"]}).validate(value)
        return schema

    operations = set()
    for call, status, reply in alpaca.exchanges:
        if call.path == "/v1/corporate-actions":  # This belongs to the market data, which has its own specification.
            continue
        path = re.sub(r"orders/.+", "orders/{order_id}", re.sub(r"assets/.+", "assets/{symbol_or_asset_id}", call.path))
        operation = spec["paths"][path][call.method.lower()]
        operations.add(operation["operationId"])
        assert not operation.get("deprecated")
        parameters = {each["name"]: each["schema"] for each in operation.get("parameters", ())}
        for name, value in call.query.items():
            Draft4Validator(parameters[name]).validate(json.loads(value) if name in ("limit", "nested") else value)
        if call.body:
            assert call.body.keys() <= check(operation["requestBody"], call.body)["properties"].keys()
            assert len(call.body["client_order_id"]) <= 48
        if "content" in (response := operation["responses"][str(status)]):
            check(response, reply)
    assert len(operations) == 8


def _with_nulls(schema):
    """OpenAPI's `nullable`, as JSON Schema says it."""
    return (
        schema | {"type": [schema["type"], "null"]} if schema.get("nullable") is True and "type" in schema else schema
    )


def test_a_recorded_reply_of_the_real_service_is_understood(world, alpaca, shared):
    (recorded,) = json.loads((shared / "wire/alpaca/order__returns_an_Order_object.json").read_text())
    on_post(
        alpaca, lambda answer: (200, json.loads(recorded["body"]) | {"client_order_id": answer()[1]["client_order_id"]})
    )
    world.evening(0)
    assert world.sql("SELECT status, filled, fill_price FROM order_status") == [("filled", 500, 25.07)]
