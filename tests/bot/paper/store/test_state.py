"""An account's stored state is read whole, or not at all."""

import contextlib
import json
import sqlite3

import pytest

from bot.engine.account import Account
from bot.engine.kernel.records import Book, Position
from bot.engine.rules import Rules
from bot.engine.state import BOOK_FIELDS, POSITION_FIELDS
from bot.paper.store.state import decode, encode
from strategies.loading import find
from tests.bot.paper.world import HOLD, World, worked
from tests.markets import bars_of

# The names, their order and their types are those that release 2.0.0 wrote. The numbers only tell the fields apart.
VERSION_2 = """
{"version": 2, "book": {"cash": 1.0, "equity": 2.0, "peak": 3.0, "deposited": 4.0, "inflow": 5.0, "arriving": 6.0,
"leaving": 7.0, "accrued_margin_interest": 8.0, "accrued_interest": 9.0, "accrued_borrow_fee": 10.0,
"reserved_cash": 41.0, "closed_trades": 12, "halted": 13, "opened": true, "per_bar": false, "allotted": true},
"symbols": ["A"], "prices": [100.0], "positions": {"shares": [17.0], "target": [18.0], "unfinished": [false],
"delisted": [true], "order.status": [21], "order.type": [22], "order.reason": [23], "order.obstacle": [24],
"order.follows_target": [false], "order.triggered": [true], "order.shares": [27.0], "order.filled": [28.0],
"order.fill_price": [29.0], "order.limit_price": [30.0], "order.stop_price": [31.0], "order.stop_loss_price": [32.0],
"order.take_profit_price": [33.0], "order.priority": [34.0], "order.good_for": [35], "order.row": [36],
"wanted": [37.0], "traded_to": [38.0], "dividend_cash": [39.0], "deposit_cash": [40.0], "reserved_cash": [41.0],
"delisted_shares": [42.0], "entry_price": [43.0], "best_price": [44.0], "last_fill_price": [45.0],
"stop_loss_price": [46.0], "take_profit_price": [47.0], "next_stop_loss_price": [48.0],
"next_take_profit_price": [49.0], "entries": [50], "bars_held": [51], "constraint": [52], "last_cut": [53],
"stopped_side": [54], "stop_reason": [55], "cooldown": [56], "rebalancing": [false]}}
"""


def test_a_state_of_version_2_passes_through_an_account_unchanged():
    account = Account(find("hold"), bars_of(A=[100]), Rules(), decode(VERSION_2))
    assert encode(account.state(0)) == json.dumps(json.loads(VERSION_2) | {"version": 3, "resting": {}, "undo": None})


def paths(dtype, prefix=""):
    for name in dtype.names:
        yield from paths(dtype[name], f"{prefix}{name}.") if dtype[name].names else [prefix + name]


@pytest.mark.parametrize(("record", "table"), [(Book, BOOK_FIELDS), (Position, POSITION_FIELDS)])
def test_each_field_of_the_kernel_is_stored_once_unless_it_is_scratch(record, table):
    kept = [path for path in paths(record.dtype) if not path.startswith(("scratch.", "opening.", "progress."))]
    assert sorted(table.values()) == sorted(kept)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("json_remove(books, '$.book.peak')", "its field peak does not fit"),
        ("json_set(books, '$.positions.surprise', json('[1]'))", "its field surprise does not fit"),
        ("json_set(books, '$.positions.shares', json('[]'))", "damaged"),
        ("json_set(books, '$.version', 99)", "newer sinnbot"),
        ("json_remove(books, '$.version')", "damaged"),
    ],
)
def test_a_state_that_does_not_fit_stops_the_account_and_is_left_alone(tmp_path, change, said):
    world = World(tmp_path, worked(A=[100] * 3), HOLD)
    world.live([0, 1])
    with contextlib.closing(sqlite3.connect(world.log)) as log:
        log.executescript(f"UPDATE states SET books = {change}")
    before = world.sql("SELECT * FROM states")
    assert said in world.evening(2)["account main"]
    assert world.sql("SELECT * FROM states") == before
