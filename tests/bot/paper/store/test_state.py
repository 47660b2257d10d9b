"""An account's stored state is read whole, or not at all."""

import contextlib
import sqlite3

import pytest

from tests.bot.paper.world import HOLD, World, worked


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
