"""When a day's bar is final, for each kind of ticker. All times are UTC, on Tuesday 4 June 2024 unless given."""

from datetime import datetime, timedelta

import pytest

import data
from tests.data.readers.yahoo.fake_yahoo import FakeYahoo, chart


def utc(time):
    return datetime.fromisoformat(f"{time}Z" if "T" in time else f"2024-06-04T{time}Z")


def hours(start, end):
    period = {"start": int(utc(start).timestamp()), "end": int(utc(end).timestamp()), "gmtoffset": 0, "timezone": ""}
    return {"currentTradingPeriod": {"regular": period}}


def closes_at(yahoo, now):
    return data.load("ABC", session=yahoo.session, now=now).close[:, 0].tolist()


FINAL = {
    "New York": ({}, "20:15"),
    "New York, with its hours": (hours("13:30", "20:00"), "20:15"),
    "London": ({"zone": "Europe/London"}, "16:15"),
    "Xetra": ({"zone": "Europe/Berlin", "exchangeName": "GER"}, "16:15"),
    "Frankfurt's floor": ({"zone": "Europe/Berlin", "exchangeName": "FRA", **hours("06:00", "20:00")}, "20:45"),
    "Stockholm": ({"zone": "Europe/Stockholm"}, "16:15"),
    "Milan": ({"zone": "Europe/Rome"}, "16:15"),
    "Tel Aviv": ({"zone": "Asia/Jerusalem"}, "15:00"),
    "Seoul": ({"zone": "Asia/Seoul"}, "07:15"),
    "Sydney": ({"zone": "Australia/Sydney"}, "06:45"),
    "no known calendar": ({"zone": "Africa/Nairobi"}, "21:15"),
    "an index in Chicago": ({"zone": "America/Chicago", "instrumentType": "INDEX"}, "21:00"),
    "an index with long hours": ({"instrumentType": "INDEX", **hours("04:00", "2024-06-05T03:59")}, "2024-06-05T04:14"),
    "a fund": ({"instrumentType": "MUTUALFUND", **hours("13:30", "20:00")}, "2024-06-05T04:15"),
    "a currency": ({"zone": "Europe/London", "instrumentType": "CURRENCY"}, "23:15"),
    "crypto": ({"zone": "UTC", "instrumentType": "CRYPTOCURRENCY"}, "2024-06-05T00:15"),
}


@pytest.mark.parametrize(("meta", "final"), FINAL.values(), ids=FINAL)
def test_a_bar_is_neither_kept_nor_asked_for_before_it_is_final(meta, final):
    yahoo = FakeYahoo(ABC=chart([100, 101], **meta))
    for _ in range(2):
        assert closes_at(yahoo, utc(final) - timedelta(minutes=1)) == [100]
    assert yahoo.requests == 1
    assert closes_at(yahoo, utc(final)) == [100, 101]


@pytest.mark.parametrize(
    ("zone", "quoted", "now", "is_final"),
    [
        ("Europe/London", "15:29", "15:46", False),
        ("Europe/London", "15:30", "15:46", False),  # the close, but not yet the auction
        ("Europe/London", "15:35", "15:51", True),
        ("Europe/London", "13:00", "16:15", True),  # its last trade of the day
        ("America/New_York", "19:58", "20:15", False),
        ("America/New_York", "20:00", "20:15", True),
        ("America/New_York", "19:58", "20:45", True),
    ],
)
def test_a_quote_from_before_the_auction_is_not_the_close(zone, quoted, now, is_final):
    yahoo = FakeYahoo(ABC=chart([100, 101], zone=zone, regularMarketTime=int(utc(quoted).timestamp())))
    assert closes_at(yahoo, utc(now)) == ([100, 101] if is_final else [100])


def test_a_half_day_ends_early():
    yahoo = FakeYahoo(ABC=chart([100, 101], first="2024-07-02", **hours("2024-07-03T13:30", "2024-07-03T17:00")))
    assert closes_at(yahoo, utc("2024-07-03T17:15")) == [100, 101]


def test_each_ticker_has_its_own_holidays():
    yahoo = FakeYahoo(
        US=chart([100], first="2024-06-18"),
        LONDON=chart([100, 101], first="2024-06-18", zone="Europe/London"),
        COIN=chart([100, 101], first="2024-06-17", zone="UTC", instrumentType="CRYPTOCURRENCY"),
    )
    data.load(*yahoo.replies, **yahoo.on("2024-06-18"))
    yahoo.asked.clear()
    data.load(*yahoo.replies, **yahoo.on("2024-06-19"))
    assert sorted(dict(yahoo.asked)) == ["COIN", "LONDON"]


def test_a_ticker_still_loads_in_a_year_whose_holidays_are_unknown_and_says_so():
    yahoo = FakeYahoo(ABC=chart([100, 101, 102], first="2041-03-04", zone="Asia/Shanghai"))
    with pytest.warns(UserWarning, match="holidays of XSHG in 2041 are not known"):
        assert closes_at(yahoo, utc("2041-03-05T09:00")) == [100, 101]
