"""Which tickers are asked for, how often, and in what order."""

import shutil

import pytest
import requests

import data
from data.readers.yahoo.client import PACE
from tests.data.readers.yahoo.fake_yahoo import NOT_FOUND, FakeYahoo, chart


def names(count):
    return [f"S{n:03}" for n in range(count)]


def asked_by(yahoo, symbols, day):
    yahoo.asked.clear()
    data.load_histories(*symbols, **yahoo.on(day))
    return [symbol for symbol, _ in yahoo.asked]


def test_symbols_with_one_late_cost_a_request_each_and_one_more_and_then_none(home):
    symbols = names(40)
    data.load("S000", **FakeYahoo(S000=chart([100, 101])).on("2024-06-04"))
    for symbol in symbols[1:]:
        shutil.copy(home / "yahoo" / "S000.npz", home / "yahoo" / f"{symbol}.npz")
    yahoo = FakeYahoo(**dict.fromkeys(symbols, chart([100, 101, 102])))
    yahoo.replies["S020"] = chart([100, 101])
    assert sorted(asked_by(yahoo, symbols, "2024-06-05")) == symbols
    yahoo.replies["S020"] = chart([100, 101, 102])
    assert asked_by(yahoo, symbols, "2024-06-05") == ["S020"]
    bars = data.load(*symbols, **yahoo.on("2024-06-05"))
    assert bars.close[-1].tolist() == [102] * 40
    assert yahoo.requests == 41


def test_a_first_fetch_is_one_request_for_each_ticker_with_a_pause_between():
    yahoo = FakeYahoo(**dict.fromkeys(names(4), chart([100, 101])))
    data.load(*names(4), **yahoo.on("2024-06-04"))
    assert (yahoo.requests, yahoo.pauses) == (4, [PACE] * 3)


@pytest.mark.parametrize(("stored", "later"), [("2024-06-07", "2024-06-09"), ("2024-06-18", "2024-06-19")])
def test_nothing_is_asked_on_a_weekend_or_a_holiday(stored, later):
    yahoo = FakeYahoo(A=chart([100], first=stored))
    assert asked_by(yahoo, ["A"], stored) == ["A"]
    assert asked_by(yahoo, ["A"], later) == []


def test_only_those_that_failed_are_asked_again():
    yahoo = FakeYahoo(A=chart([1, 1]), B=requests.ReadTimeout(), C=chart([1, 1]))
    asked_by(yahoo, "ABC", "2024-06-04")
    yahoo.replies["B"] = chart([1, 1])
    assert asked_by(yahoo, "ABC", "2024-06-04") == ["B"]


@pytest.mark.parametrize(("count", "quota"), [(12, 4), (10, 4)])
def test_under_a_quota_every_ticker_gets_its_turn(count, quota):
    symbols = names(count)
    yahoo = FakeYahoo(**dict.fromkeys(symbols, chart([100] * 10)))
    for first in 3, 10:
        for day in range(first, first + 3):
            yahoo.quota = quota
            data.load_histories(*symbols, **yahoo.on(f"2024-06-{day:02}"))
        assert all(data.stored(symbol).times[-1].item().day >= first for symbol in symbols)


def test_tickers_that_always_fail_do_not_use_up_the_turns_of_the_rest():
    broken = names(15)  # more than one run has the time to retry
    yahoo = FakeYahoo(**dict.fromkeys(broken, requests.ReadTimeout()), Z=chart([100] * 3))
    assert "Z" not in asked_by(yahoo, [*broken, "Z"], "2024-06-04")
    assert "Z" in asked_by(yahoo, [*broken, "Z"], "2024-06-05")


@pytest.mark.parametrize("reply", [NOT_FOUND, chart([100, 101])], ids=["unknown", "no new bars"])
def test_a_delisted_ticker_is_asked_for_once_a_session_and_always_named(reply):
    yahoo = FakeYahoo(A=chart([100, 101]))
    asked_by(yahoo, ["A"], "2024-06-04")
    yahoo.replies["A"] = reply
    first = data.load("A", **yahoo.on("2024-06-20")).warnings
    assert asked_by(yahoo, ["A"], "2024-06-20") == []
    assert data.load("A", **yahoo.on("2024-06-20")).warnings == first
    assert "16 days old" in first[0]
    assert "A" in asked_by(yahoo, ["A"], "2024-06-21")


def test_an_old_store_is_not_taken_for_delisted_after_an_outage():
    yahoo = FakeYahoo(A=chart([100, 101]))
    asked_by(yahoo, ["A"], "2024-06-04")
    yahoo.replies["A"] = requests.ReadTimeout()
    asked_by(yahoo, ["A"], "2024-06-18")
    yahoo.replies["A"] = chart([100, *[101] * 11])
    assert len(data.load("A", **yahoo.on("2024-06-18"))) == 12


@pytest.mark.parametrize("text", ["", "[1]", '{"A": 1}', "\xff"])
def test_a_damaged_list_of_attempts_stops_nothing(home, text):
    (home / "yahoo-attempts.json").write_text(text, "latin-1")
    assert len(data.load("A", **FakeYahoo(A=chart([1, 1])).on("2024-06-04"))) == 2


def test_an_error_page_on_a_first_fetch_is_not_replayed():
    yahoo = FakeYahoo(NEW=(500, "<html>Oops</html>"))
    assert data.load_histories("NEW", **yahoo.on("2024-06-04")).failures
    yahoo.replies["NEW"] = chart([1, 1])
    assert len(data.load("NEW", **yahoo.on("2024-06-04"))) == 2
