"""Text that the log stores under the name of something in Python. Renaming one of these needs a migration."""

import json

import pytest

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, words
from bot.paper.store.journal import Journal
from bot.paper.store.rows import MISMATCH, PAUSED, Action, Freeze
from bot.paper.store.tables import ACTIONS
from data.series.observations import Observations
from data.sessions import TradingHours
from strategies.stepping.orders import Request

STORED = {
    Kind: "fill, dividend, split, interest, borrow fee, cut, halt, delisting, relisting, correction, deposit, "
    "margin interest",
    Reason: "target, reinvestment, stop loss, trailing stop, take profit, delisted, drawdown halt, bankrupt, "
    "flattened, not enough cash, volume cap, no trading, too small, frozen, position or exposure cap, "
    "locked after a stop, at target, within the band, target unchanged, last buy was cut, rebalance, trading again, "
    "signal, no signal, expired, not a member, too many positions, deposit, withdrawal, margin call, overdrawn, stated",
    OrderType: "market, limit, stop, stop limit, at close",
    OrderStatus: "filled, cut, unfilled",
}


@pytest.mark.parametrize("codes", STORED)
def test_the_engines_codes_keep_their_stored_words(codes):
    assert set(STORED[codes].split(", ")) <= set(map(words, codes))


def test_a_request_keeps_its_stored_keys():
    prices = {"limit_price", "stop_price", "stop_loss_price", "take_profit_price"}
    assert {"action", "weight", "shares", "at_close", "good_for", "priority", *prices} <= set(Request._fields)


def test_the_stored_settings_of_a_series_can_be_read():
    stored = {"delay": 1, "ahead": 0, "timed": False, "events": False, "in_prices": False, "unit": None}
    assert Observations({}, **stored, stale_after=None, doubt=None, source="rates.csv").delay == 1


def test_trading_hours_keep_their_stored_keys(tmp_path):
    with Journal.owning(tmp_path / "log.db") as journal:
        journal.remember_hours(TradingHours("XNYS", 5))
        assert json.loads(journal.recall("hours")) == {"exchange": "XNYS", "minutes": 5}


def test_an_action_keeps_its_stored_order():
    action = Action(word="hold", symbol="A", shares=2.0, price=3.0, new_symbol="B", amount=4.0)
    assert ACTIONS.write([action]) == '[["hold", "A", 2.0, 3.0, "B", 4.0]]'


@pytest.mark.parametrize(
    ("freeze", "text"), [(Freeze(PAUSED), "paused"), (Freeze(MISMATCH, "a: b"), "the broker disagrees: a: b")]
)
def test_a_freeze_keeps_its_stored_text(freeze, text):
    assert str(freeze) == text and Freeze.from_text(text) == freeze
