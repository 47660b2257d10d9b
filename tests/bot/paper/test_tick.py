"""Bars in, orders out: the clock, the calendar, and data that is late, revised or wrong."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
import requests

from tests.bot.paper.world import HOLD, NYSE, RISE_FALL, World, lively, on_sessions, worked
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart

FREE = "slippage_bps = 0\nwhole_shares = true\n"


def test_files_with_old_dates_trade_bar_by_bar_as_the_backtest_does(tmp_path):
    world = World(tmp_path, lively(1, 30, splits=0.03, dividends=0.05))
    with world.daemon():
        for row in range(5, 30):
            world.publish(row)
            assert world.wake() == {}
    found = world.audit()
    assert len(world.fills()) > 10 and (found.faults, found.first_difference) == ([], None)


def test_a_day_processed_twice_pays_its_dividend_once(tmp_path):
    world = World(tmp_path, worked(A={"close": [100] * 3, "dividend": [0, 0, 0.5]}), f"cash = 10000\n{FREE}{HOLD}")
    world.live(range(3))
    books = world.books()
    world.wake()
    assert world.books() == books
    assert world.holdings() == {"A": 100} and world.status()["accounts"]["main"]["cash"] == 50


def test_a_vendor_that_rescales_the_past_is_a_split_not_a_crash(tmp_path):
    world = World(tmp_path, worked(A={"close": [100, 102, 52], "split": [1, 1, 2]}), f"cash = 1020\n{FREE}{HOLD}")
    world.adjusting = {"A"}
    assert world.live(range(3)) == {}
    *_, (before,), (after,) = world.sql("SELECT equity_cents FROM equity ORDER BY time")
    assert world.holdings() == {"A": 20} and after / before == pytest.approx(1.0196, abs=1e-4)
    assert world.causes() == set() and world.titles("Splits") == ["Splits in main"]


def test_an_unfinished_bar_is_not_used_and_the_order_waits_for_the_next_open(tmp_path):
    world = World(tmp_path, worked(A=[100, 101, 102, 103, 104]), FREE + HOLD)
    world.publish(1)
    world.after_open(1, minutes=90)
    world.wake()
    assert world.sql("SELECT time, due FROM decisions") == [(world.label(0), world.label(2))]
    world.live([1, 2])
    assert [fill[0] for fill in world.fills()] == [world.label(2)]
    assert world.causes() == {"downtime"}


def test_a_timer_that_only_fires_in_market_hours_still_trades(tmp_path):
    world = World(tmp_path, worked(A={"close": [100, 50, 51, 52], "split": [1, 2, 1, 1]}), f"cash = 1050\n{FREE}{HOLD}")
    for row in 1, 2, 3:
        world.publish(row - 1)
        world.after_open(row, minutes=90)
        world.wake()
    assert world.fills() == [(world.label(2), "A", 20, 51)] and world.causes() == {"downtime"}


@pytest.mark.parametrize(
    ("day", "finished"),
    [("2026-03-06", "21:15"), ("2026-03-09", "20:15"), ("2026-11-27", "18:15")],
    ids=["winter", "summer", "half day"],
)
def test_a_bar_is_taken_a_quarter_of_an_hour_after_its_close(tmp_path, day, finished):
    world = World(tmp_path, on_sessions(worked(A=[100, 101]), NYSE.previous_session(date.fromisoformat(day))), HOLD)
    world.evening(0)
    assert world.status()["next_run"] == f"{day}T{finished}:00Z"
    world.publish(1)
    for early, rows in (1, 1), (0, 2):
        world.clock.time = datetime.fromisoformat(f"{day}T{finished}Z") - timedelta(seconds=early)
        assert world.wake() == {}
        assert world.sql("SELECT count(*) FROM equity") == [(rows,)]


def test_the_hosts_zone_does_not_matter(tmp_path, monkeypatch):
    world = World(tmp_path, on_sessions(worked(A=[100, 101]), date(2023, 5, 4)), HOLD)
    world.publish(1)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Singapore")
        time.tzset()
        world.clock.time = datetime(2023, 5, 6, 3).astimezone()
        world.wake()
    time.tzset()
    assert world.sql("SELECT time, due, at FROM decisions") == [("2023-05-04", "2023-05-08", "2023-05-05T19:00:00Z")]


@pytest.mark.parametrize("holiday", [date(2022, 6, 20), date(2025, 1, 9)])
def test_no_bar_is_expected_on_a_holiday(tmp_path, holiday):
    world = World(tmp_path, on_sessions(worked(A=[100, 101]), NYSE.previous_session(holiday)), HOLD)
    world.evening(0)
    world.clock.time = datetime.combine(holiday, datetime.max.time(), UTC)
    assert world.wake() == {} and world.evening(1) == {}
    assert world.sql("SELECT due FROM decisions")[0] == (world.fills()[0][0],) == (world.label(1),)


def test_a_closure_that_the_calendar_lacks_is_one_alert_and_the_order_waits(tmp_path):
    world = World(tmp_path, worked(A=[100, np.nan, 102]), HOLD)
    world.evening(0)
    world.after_close(1, minutes=90)
    assert "add that date to `closed`" in world.wake()["feed"] and not world.status()["healthy"]
    world.configure(f"closed = [{world.label(1)}]\n{HOLD}")
    assert world.wake() == {}
    world.write("A", f"date,close\n{world.label(0)},100\n{world.label(2)},102\n")
    world.after_close(2)
    assert world.wake() == {} and world.fills()[0][0] == world.label(2)
    assert world.titles("Problem") == ["Problem"]


@pytest.mark.parametrize("missed", [0, 3])
def test_a_late_wake_up_settles_what_was_missed_and_decides_once(tmp_path, missed):
    world = World(tmp_path, lively(2, 20))
    world.evening(10)
    world.publish(11 + missed)
    world.after_close(11 + missed, minutes=120)
    world.wake(), world.wake()
    decided = [(world.label(row), world.label(row + 1)) for row in (10, 11 + missed)]
    assert world.sql("SELECT time, due FROM decisions") == decided
    assert {fill[0] for fill in world.fills()} == {world.label(11)}
    assert world.sql("SELECT count(*) FROM equity") == [(2 + missed,)]


def test_a_live_feed_that_is_behind_makes_no_order(tmp_path):
    world = World(tmp_path, worked(A=[100] * 6), f"live = true\n{HOLD}")
    world.publish(1)
    world.after_close(3, minutes=90)
    assert "feed" in world.wake() and world.sql("SELECT * FROM orders") == []
    world.live([4, 5])
    assert [fill[0] for fill in world.fills()] == [world.label(5)]


def test_nothing_for_one_symbol_of_thirty_keeps_it_and_trades_the_rest(tmp_path):
    world = World(tmp_path, lively(4, 14, symbols=30), RISE_FALL.replace("0.02", "0.001"))
    world.live([10, 11])
    symbol, held = next(iter(world.holdings().items()))
    world.publish(12)
    world.write(symbol, "")
    world.after_close(12)
    assert list(world.wake()) == [f"symbol {symbol}"] and world.titles("Problem") == ["Problem"]
    ordered = [each for (each,) in world.sql("SELECT symbol FROM order_status WHERE time = ?", world.label(12))]
    assert len(ordered) > 5 and symbol not in ordered and world.holdings()[symbol] == held
    assert world.evening(13) == {} and world.titles("Recovered") == ["Recovered"]


def test_a_dropped_open_column_is_named(tmp_path):
    world = World(tmp_path, worked(A=[100, 101], B=[50, 51]), HOLD)
    world.evening(0)
    world.publish(1)
    world.write("A", f"date,high,low,close\n{world.label(0)},100,100,100\n{world.label(1)},101,101,101\n")
    world.after_close(1)
    assert "open" in world.wake()["symbol A"].lower() and not world.status()["healthy"]
    assert list(world.holdings()) == ["B"]


def test_a_late_bar_loses_neither_its_split_nor_its_dividend(tmp_path):
    late = {"close": [100, 100, 49, 49, 49], "split": [1, 1, 2, 1, 1], "dividend": [0, 0, 1, 0, 0]}
    world = World(tmp_path, worked(A=[100] * 5, B=late), f"cash = 2000\n{FREE}{HOLD}")
    world.live([0, 1])
    world.evening(2, without=["B"])
    world.live([2, 3, 4])
    assert world.holdings() == {"A": 10, "B": 20} and world.status()["accounts"]["main"]["equity"] == 2000
    assert world.sql("SELECT detail FROM revisions") == [(f"the bar of {world.label(2)} was added",)]


def test_the_daemon_waits_a_while_for_a_straggler(tmp_path):
    world = World(tmp_path, worked(A=[100] * 3, B=[50] * 3), HOLD)
    world.evening(0)
    with world.daemon():
        assert world.evening(1, without=["B"]) == {} and world.fills() == []
        assert world.evening(1) == {} and len(world.fills()) == 2
        world.evening(2, without=["B"])
        world.after_close(2, minutes=61)
        assert list(world.wake()) == ["symbol B"]


def test_a_download_cut_short_closes_no_row(tmp_path):
    world = World(tmp_path, worked(A=[100] * 4, B=[50] * 4, C=[20] * 4), HOLD)
    world.evening(0)
    world.publish(3, without=["B", "C"])
    world.after_close(3, minutes=90)
    assert "feed" in world.wake() and world.fills() == []
    assert world.evening(3) == {} and [fill[0] for fill in world.fills()] == [world.label(1)] * 3


def test_a_bar_that_comes_after_its_row_was_taken_is_traded_on_all_the_same(tmp_path):
    world = World(tmp_path, worked(A=[100] * 5, B=[50, 51, 52, 53, 54]), HOLD)
    for row in range(5):
        for without in (["B"] if row else []), []:
            world.publish(row, without)
            world.wake()
    assert world.audit().first_difference is None and world.causes() == {"revised data"}


@pytest.mark.parametrize(("closes", "equity"), [([10_000] + [100] * 6, 1000), ([40] * 7, 400)], ids=["error", "real"])
def test_a_suspect_bar_is_left_out_until_later_ones_show_what_it_was(tmp_path, closes, equity):
    world = World(tmp_path, worked(A=[100, 100, *closes]), f"cash = 1000\n{FREE}{HOLD}")
    assert "left out" in world.live(range(3))["symbol A"]
    assert world.status()["accounts"]["main"]["equity"] == 1000
    problems = world.live(range(3, 9))
    assert world.status()["accounts"]["main"]["equity"] == equity
    assert problems == {} if equity == 1000 else "take that for a real move" in problems["symbol A"]
    world.state("source", "A")
    assert world.wake() == {} == world.wake()


def test_an_unexplained_jump_in_a_symbol_that_nobody_held_ceases_to_be_a_problem(tmp_path):
    world = World(tmp_path, worked(A=[100, 100] + [40] * 7), RISE_FALL)
    assert "symbol A" in world.live(range(5)) and world.live(range(5, 9)) == {}


def test_a_split_listed_a_day_late_is_still_applied(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 50, 50], B=[10] * 4), f"cash = 2000\n{FREE}{HOLD}")
    world.live(range(3))
    world.values[2, 0, 6] = 2
    world.evening(3)
    assert world.holdings()["A"] == 20 and world.status()["accounts"]["main"]["equity"] == 2000


def test_a_split_that_the_vendor_moves_to_a_new_bar_is_applied_once(tmp_path):
    split = {"close": [100, 100, 50, 50, 50], "split": [1, 1, 2, 1, 1]}
    world = World(tmp_path, worked(A=split), f"cash = 1000\n{FREE}{HOLD}")
    world.live(range(3))
    world.values[2, 0, :4], world.values[2:4, 0, 6] = 100, (1, 2)
    assert world.live([3, 4]) == {}
    assert world.holdings() == {"A": 20} and world.status()["accounts"]["main"]["equity"] == 1000


def test_a_revision_is_recorded_once_beside_what_was_first_seen(tmp_path):
    world = World(tmp_path, worked(A=[100, 101, 102, 103, 104]), HOLD)
    world.live(range(3))
    world.values[1, 0, 3] = 100.5
    world.live([3, 4])
    assert world.sql("SELECT close FROM bars WHERE time = ?", world.label(1)) == [(101,)]
    assert world.sql("SELECT was, now FROM revisions WHERE field = 'close'") == [(101, 100.5)]
    assert world.causes() == {"revised data"} and len(world.titles("Revised")) == 1


def test_bars_from_the_future_wait_and_say_so(tmp_path):
    world = World(tmp_path, worked(A=[100] * 9), HOLD)
    world.publish(8)
    world.after_close(1)
    assert "future" in world.wake()["symbol A"] and world.sql("SELECT time FROM equity") == [(world.label(1),)]


def test_ten_minutes_without_a_network_are_a_few_retries_and_one_alert(tmp_path):
    world = World(
        tmp_path, on_sessions(worked(A=[100] * 4), date(2024, 6, 3)), f'sources = ["AAA"]\nmax_volume = 0\n{FREE}{HOLD}'
    )
    yahoo = FakeYahoo(AAA=chart([100, 101, 102]))
    world.session = yahoo.session
    world.after_close(2)
    with world.daemon():
        assert world.wake() == {}
        yahoo.replies["AAA"], asked = requests.ConnectionError(), len(yahoo.asked)
        for minute in range(16, 40):
            if minute == 26:
                assert 0 < len(yahoo.asked) - asked <= 8 and not world.status()["healthy"]
                yahoo.replies["AAA"] = chart([100, 101, 102, 103])
            world.after_close(3, minute)
            problems = world.wake()
    assert problems == {} and world.fills() == [(world.label(3), "AAA", 970, 103)]
    assert world.titles("Problem") + world.titles("Recovered") == ["Problem", "Recovered"]
    asked = len(yahoo.asked)
    assert world.wake() == {} and len(yahoo.asked) == asked


def test_the_audit_expects_no_targets_of_a_flattened_account(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 100, 110, 110]), RISE_FALL)
    world.live(range(2))
    world.command("flatten")
    world.live(range(2, 5))
    assert world.causes() == {"commands"}
