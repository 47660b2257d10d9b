"""The daemon on Yahoo's tickers: whose calendar it follows, when it takes a row, and what it asks for."""

import json
from datetime import datetime, timedelta

import pytest

from tests.bot.paper.world import HOLD, World, worked
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart

CLOSES = [100 + day for day in range(30)]
LONDON = {"zone": "Europe/London"}
COIN = {"zone": "UTC", "instrumentType": "CRYPTOCURRENCY", "every": "D", "volume": 10**9}


def world_of(folder, yahoo, more=()):
    sources = json.dumps([*yahoo.replies, *more])
    world = World(folder, worked(A=[100]), f"sources = {sources}\ncash = 10000\nslippage_bps = 0\n{HOLD}")
    world.session = yahoo.session
    return world


def utc(time):
    return datetime.fromisoformat(f"2024-{time}Z")


def wake(world, time):
    world.clock.time = utc(time)
    return world.wake()


def wake_every(world, minutes, first, last):
    """Returns the subjects of all the problems that there were."""
    problems, time = set(), utc(first)
    while time <= utc(last):
        world.clock.time = time
        problems |= world.wake().keys()
        time += timedelta(minutes=minutes)
    return problems


def rows(world):
    return [time[5:] for (time,) in world.sql("SELECT time FROM equity ORDER BY time")]


def days_with_bars(world, symbol):
    query = "SELECT time FROM bars WHERE symbol = ? AND time > '2024-06-04' ORDER BY time"
    return [time[5:] for (time,) in world.sql(query, symbol)]


WEEKDAYS = ["06-05", "06-06", "06-07", "06-10", "06-11"]


@pytest.mark.parametrize(
    ("meta", "days"),
    [
        ({"instrumentType": "MUTUALFUND"}, WEEKDAYS),
        ({"instrumentType": "INDEX", "zone": "America/Chicago"}, WEEKDAYS),
        ({"instrumentType": "CURRENCY", **LONDON}, WEEKDAYS),
        (COIN, sorted([*WEEKDAYS, "06-08", "06-09"])),
    ],
    ids=["fund", "index", "currency", "coin"],
)
def test_what_finishes_after_the_stocks_beside_it_gets_every_bar(tmp_path, meta, days):
    yahoo = FakeYahoo(AAA=chart(CLOSES), BBB=chart(CLOSES), LATER=chart(CLOSES, **meta))
    world = world_of(tmp_path, yahoo)
    world.clock.time = utc("06-05T12:00")
    with world.daemon():
        assert wake_every(world, 140, "06-05T12:00", "06-12T12:00") == set()
    assert (days_with_bars(world, "LATER"), days_with_bars(world, "AAA")) == (days, WEEKDAYS)
    has_opened = meta["instrumentType"] in ("CURRENCY", "CRYPTOCURRENCY")  # at midnight, before the first order
    filled = ("2024-06-06", 103) if has_opened else ("2024-06-05", 102)
    assert {(time, price) for time, _, _, price in world.fills()} == {filled}
    assert world.holdings().keys() == {"AAA", "BBB", "LATER"}
    assert yahoo.requests == 3 * 6  # at the start, and for each of five sessions


def test_a_dividend_that_is_withdrawn_long_afterwards_is_noticed_with_no_more_requests(tmp_path):
    yahoo = FakeYahoo(AAA=chart([100] * 90, dividends={4: 4}))
    world = world_of(tmp_path, yahoo)
    for day in "06-04", "06-05", "06-10", "08-20":
        wake(world, f"{day}T22:00")
    assert world.equity() == 10_400
    yahoo.replies["AAA"] = chart([100] * 90)
    with world.daemon():
        assert wake_every(world, 24 * 60, "08-21T22:00", "09-19T22:00") == set()
    assert world.equity() == 10_000 and yahoo.requests == 4 + 21


def test_an_order_made_as_a_coin_closes_gets_the_next_open_of_the_stocks_too(tmp_path):
    world = world_of(tmp_path, FakeYahoo(AAA=chart(CLOSES), COIN=chart(CLOSES, **COIN)))
    assert wake(world, "06-05T00:20") == wake(world, "06-06T00:20") == {}
    assert [(time, price) for time, _, _, price in world.fills()] == [("2024-06-05", 102)] * 2


def test_coins_alone_trade_at_the_weekend_too(tmp_path):
    world = world_of(tmp_path, FakeYahoo(COIN=chart(CLOSES, **COIN)))
    for day in "06-08", "06-09", "06-10":
        assert wake(world, f"{day}T00:20") == {}
    assert rows(world) == ["06-07", "06-08", "06-09"]
    assert [(time, price) for time, _, _, price in world.fills()] == [("2024-06-08", 105)]


@pytest.mark.parametrize("others", [{}, {"US": chart(CLOSES)}], ids=["alone", "beside New York"])
@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "Europe/Stockholm", "Europe/Rome"])
def test_an_order_made_after_a_european_open_waits_for_the_next(tmp_path, zone, others):
    world = world_of(tmp_path, FakeYahoo(EU=chart(CLOSES, first="2024-06-10", zone=zone), **others))
    for time in "06-12T12:15", "06-12T21:00", "06-13T21:00":
        assert wake(world, time) == {}
    assert [(time, price) for time, symbol, _, price in world.fills() if symbol == "EU"] == [("2024-06-13", 103)]


def test_london_is_taken_once_its_quotes_have_caught_up_with_the_auction(tmp_path):
    yahoo = FakeYahoo(UK=chart([100, 101, 555], **LONDON))
    world = world_of(tmp_path, yahoo)
    world.clock.time = utc("06-05T06:00")
    with world.daemon():
        assert wake(world, "06-05T06:00") == wake(world, "06-05T15:50") == {}
        yahoo.replies["UK"] = chart([100, 101, 102], **LONDON)
        assert wake(world, "06-05T16:15") == {}
    assert [(time, price) for time, _, _, price in world.fills()] == [("2024-06-05", 102)]
    assert yahoo.requests == 2


def test_a_holiday_on_one_exchange_is_no_problem_and_holds_nothing_up(tmp_path):
    new_york = chart([100, 101], first="2024-06-17")
    yahoo = FakeYahoo(A=new_york, B=new_york, UK=chart(CLOSES, first="2024-06-17", **LONDON))
    world = world_of(tmp_path, yahoo)
    world.clock.time = utc("06-18T20:20")
    with world.daemon():
        assert wake(world, "06-18T20:20") == wake(world, "06-19T16:15") == {}
    assert rows(world) == ["06-18", "06-19"]


def test_a_late_ticker_is_the_only_one_asked_for_again(tmp_path):
    symbols = [f"S{n}" for n in range(20)]
    yahoo = FakeYahoo(**dict.fromkeys(symbols, chart(CLOSES)))
    yahoo.replies["S7"] = chart(CLOSES[:2])
    world = world_of(tmp_path, yahoo)
    world.clock.time = utc("06-04T21:00")
    with world.daemon():
        world.wake()
        yahoo.asked.clear()
        wake_every(world, 1, "06-05T20:15", "06-05T20:40")
        assert rows(world) == ["06-04"]
        yahoo.replies["S7"] = chart(CLOSES)
        assert wake_every(world, 5, "06-05T20:45", "06-05T22:00") == set()
    assert world.holdings().keys() == set(symbols)
    again = [symbol for symbol, _ in yahoo.asked[20:]]
    assert set(again) == {"S7"} and len(again) <= 5


@pytest.mark.parametrize("quota", [0, 1, 3])
def test_a_limit_on_the_first_start_is_retried_and_the_account_opens_whole(tmp_path, quota):
    yahoo = FakeYahoo(**dict.fromkeys("ABCD", chart([100] * 5)))
    yahoo.quota = quota
    world = world_of(tmp_path, yahoo)
    world.clock.time = utc("06-04T22:00")
    with world.daemon():
        assert "limiting requests" in world.wake()["feed"]
        assert rows(world) == []
        yahoo.quota = 4 - quota
        assert wake(world, "06-04T22:02") == {}
        yahoo.quota = 4
        assert wake(world, "06-05T20:20") == {}
    assert world.holdings() == pytest.approx(dict.fromkeys("ABCD", 25))


def test_old_stored_bars_do_not_stand_in_for_a_limited_ticker_on_the_first_start(tmp_path):
    yahoo = FakeYahoo(**dict.fromkeys("ABC", chart([100] * 20)))
    wake(world_of(tmp_path / "earlier", yahoo), "06-04T22:00")
    world, yahoo.quota = world_of(tmp_path / "later", yahoo), 2
    assert "limiting requests" in wake(world, "06-18T22:00")["feed"]
    assert rows(world) == []


def test_one_unknown_ticker_is_named_and_the_rest_trade(tmp_path):
    yahoo = FakeYahoo(A=chart(CLOSES), B=chart(CLOSES))
    world = world_of(tmp_path, yahoo, more=["NOPE"])
    world.clock.time = utc("06-04T22:00")
    with world.daemon():
        assert list(world.wake()) == ["symbol NOPE"]
        asked = yahoo.requests
        wake(world, "06-04T23:00")
    assert (rows(world), yahoo.requests) == (["06-04"], asked)


def test_no_account_opens_while_half_of_the_tickers_are_unknown(tmp_path):
    world = world_of(tmp_path, FakeYahoo(A=chart(CLOSES)), more=["NOPE"])
    assert "NOPE" in wake(world, "06-04T22:00")["feed"]
    assert rows(world) == []


@pytest.mark.parametrize("meta", [{}, {"instrumentType": "MUTUALFUND"}], ids=["stock", "fund"])
def test_a_watched_ticker_is_fetched_with_the_others_and_not_bought(tmp_path, meta):
    yahoo = FakeYahoo(AAA=chart(CLOSES), SEEN=chart(CLOSES, **meta))
    world = World(tmp_path, worked(A=[100]), f'sources = ["AAA"]\nwatch = ["SEEN"]\n{HOLD}')
    world.session, world.clock.time = yahoo.session, utc("06-05T12:00")
    with world.daemon() as service:
        assert wake_every(world, 120, "06-05T12:00", "06-07T12:00") == set()
        bars = service.tick.archive.bars
    assert bars["SEEN"].close.tolist() == bars["AAA"].close.tolist() and rows(world)[-1] == "06-06"
    assert world.holdings().keys() == {"AAA"} and yahoo.requests == 2 * 3
