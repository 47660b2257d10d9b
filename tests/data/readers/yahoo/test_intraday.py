from datetime import timedelta

import pandas as pd
import pytest

import data
from tests.data.readers.vendors.exchange import Exchange, assert_same
from tests.data.readers.yahoo.fake_yahoo import RATE_LIMIT, ExchangeYahoo, FakeYahoo, OwnHoursYahoo

EVENTS = {"splits": {("A", "2024-11-12"): 4}, "dividends": {("A", "2024-11-04"): 0.8, ("A", "2024-11-18"): 0.2}}


def fetch(yahoo, time, interval="5m", **options):
    loaded = data.load_histories("A", interval=interval, **yahoo.at(time), **options)
    assert not loaded.failures
    return loaded.histories["A"]


@pytest.mark.parametrize("minutes", [5, 10, 30, 60])
@pytest.mark.parametrize(
    "times",
    [
        (),
        (
            "2024-11-01 11:07",
            "2024-11-04 09:33",
            "2024-11-04 10:41",
            "2024-11-12 09:32",
            "2024-11-12 10:31:10",
            "2024-11-12 11:36",
        ),
    ],
    ids=["at once", "bit by bit"],
)
def test_bars_are_those_that_traded(minutes, times):
    yahoo = ExchangeYahoo(Exchange("A", "2024-10-28", "2024-11-29", **EVENTS))
    for time in *times, "2024-11-30 12:00":
        history = fetch(yahoo, time, f"{minutes}m")
    assert_same(history, yahoo.exchange.truth("A", minutes))
    assert not data.stored("A", interval=f"{minutes}m").findings


def test_an_unfinished_bar_is_not_stored_even_when_the_quotes_fall_behind():
    yahoo = ExchangeYahoo(Exchange("A", "2024-11-04", "2024-11-05"))
    for time, lag, last in (
        ("10:05:20", 0, "09:55"),
        ("10:05:40", 0, "10:00"),
        ("10:21", 4, "10:10"),
        ("16:01", 0, "15:55"),
    ):
        yahoo.lag = timedelta(minutes=lag)
        fetch(yahoo, f"2024-11-05 {time}")
        assert_same(data.stored("A", interval="5m"), yahoo.exchange.truth("A", 5, until=f"2024-11-05 {last}"))


def test_a_bar_costs_one_request_a_session_one_more_and_a_night_none():
    yahoo = ExchangeYahoo(Exchange("A", "2024-11-04", "2024-11-05"))
    fetch(yahoo, "2024-11-04 16:01")
    yahoo.intervals.clear()
    for time in "2024-11-04 23:00", "2024-11-05 09:34", "2024-11-05 09:36", "2024-11-05 09:39", "2024-11-05 09:41":
        fetch(yahoo, time)
    assert yahoo.intervals == ["5m", "1d", "5m"]


def test_one_minute_bars_come_in_weeks_and_grow_beyond_yahoos_reach():
    yahoo = ExchangeYahoo(Exchange("A", "2024-09-02", "2024-11-15", step=1, **EVENTS))
    assert_same(
        fetch(yahoo, "2024-10-16 12:00:40", "1m"), yahoo.exchange.truth("A", 1, "2024-09-18", "2024-10-16 11:59")
    )
    assert yahoo.intervals == ["1m"] * 5 + ["1d"]
    fetch(yahoo, "2024-11-01 17:00", "1m")
    assert_same(fetch(yahoo, "2024-11-15 17:00", "1m"), yahoo.exchange.truth("A", 1, "2024-09-18"))


@pytest.mark.parametrize("full", [False, True])
def test_a_split_in_a_gap_that_yahoo_cannot_fill_is_still_booked(full):
    yahoo = ExchangeYahoo(Exchange("A", "2024-08-01", "2024-11-15", splits={("A", "2024-08-20"): 2}))
    fetch(yahoo, "2024-08-05 17:00")
    history = fetch(yahoo, "2024-11-15 17:00", full=full)
    assert history.column("split")[3 * 78] == history.column("split").prod() == 2
    assert_same(history[3 * 78 + 1 :], yahoo.exchange.truth("A", 5, "2024-09-18 09:35"))
    assert full or "no longer has the bars of A" in history.findings[0].message


def test_a_failure_leaves_the_stored_bars_in_use_and_daily_bars_are_kept_apart():
    yahoo = ExchangeYahoo(Exchange("A", "2024-11-04", "2024-11-05"))
    assert (len(fetch(yahoo, "2024-11-04 17:00")), len(fetch(yahoo, "2024-11-04 17:00", "1d"))) == (78, 1)
    yahoo.replies["A"] = RATE_LIMIT
    history = fetch(yahoo, "2024-11-05 12:00")
    assert len(history) == 78 and "limiting requests" in history.findings[0].message


def test_the_recorded_reply_of_a_closed_day_is_no_bar(shared):
    yahoo = FakeYahoo(A=(200, (shared / "wire/yahoo/AAPL_weekend_1m_no_bars.json").read_text()))
    assert "sent no bars" in str(data.load_histories("A", interval="1m", **yahoo.on("2025-02-22")).failures["A"])


def test_an_older_week_is_asked_for_again_after_an_error_page():
    class Stumbling(ExchangeYahoo):
        errors = 2  # yfinance itself sends a failed request twice

        def _chart(self, symbol, query):
            if len(self.intervals) == 1 and self.errors:
                self.errors -= 1
                return 500, "<html>Will be right back</html>"
            return super()._chart(symbol, query)

    yahoo = Stumbling(Exchange("A", "2024-10-28", "2024-11-15", step=1))
    assert_same(fetch(yahoo, "2024-11-15 18:00", "1m"), yahoo.exchange.truth("A", 1))
    assert not yahoo.errors


def daily(opens, closes, overnight=False):
    """The same hours from Monday 4 to Thursday 7 November 2024."""
    return [(f"2024-11-{day - overnight:02} {opens}", f"2024-11-{day:02} {closes}") for day in range(4, 8)]


OWN_HOURS = {
    "a future": (daily("18:00", "17:00", overnight=True), "America/New_York", "FUTURE", "24/7+0"),
    "an index that opens early": (daily("02:00", "15:00"), "America/Chicago", "INDEX", "24/7+0"),
    "an index that opens at 07:20": (daily("07:20", "14:20"), "America/Chicago", "INDEX", "24/7+20"),
    "a stock whose calendar opens at 09:59": (daily("10:00", "17:00"), "Asia/Jerusalem", "EQUITY", "24/7+0"),
    "a stock without a calendar": (daily("09:30", "14:30"), "Africa/Nairobi", "EQUITY", "24/7+30"),
}


@pytest.mark.parametrize("minutes", [20, 60])
@pytest.mark.parametrize(("sessions", "zone", "kind", "hourly"), OWN_HOURS.values(), ids=OWN_HOURS)
def test_a_ticker_off_its_exchanges_grid_keeps_all_its_finished_bars(sessions, zone, kind, hourly, minutes):
    yahoo = OwnHoursYahoo(sessions, zone, instrumentType=kind)
    for time in "2024-11-05 12:07", "2024-11-05 12:47", "2024-11-06 13:25", "2024-11-08 12:00":
        history = fetch(yahoo, time, f"{minutes}m")
        # Every minute of trading is in one bar, and no bar has a minute that lies after the newest quote.
        end = pd.Timestamp(history.times[-1], tz="UTC") + timedelta(minutes=minutes)
        assert history.column("volume").sum() == (yahoo.trades.index < end).sum()
        assert end <= yahoo.now - timedelta(minutes=10)
        assert not history.findings
    assert history.column("volume").sum() == len(yahoo.trades)
    if minutes == 60:
        assert_same(history, yahoo.bars(60, yahoo.now).assign(dividend=0, split=1).tz_convert(None))
        assert history.provenance.exchange == hourly
        assert len(data.load("A", interval="1h", **yahoo.at("2024-11-08 12:00"))) == len(history)


def test_an_index_that_keeps_its_exchanges_hours_keeps_its_calendar():
    yahoo = OwnHoursYahoo(daily("09:30", "16:00"), "America/New_York", instrumentType="INDEX")
    history = fetch(yahoo, "2024-11-07 17:00", "1h")
    assert (history.provenance.exchange, len(history)) == ("XNYS", 4 * 7)


def test_stored_bars_keep_the_grid_of_their_first_fetch():
    yahoo = OwnHoursYahoo(daily("09:30", "16:00"), "America/New_York", instrumentType="FUTURE")
    assert len(fetch(yahoo, "2024-11-05 17:00", "15m")) == 2 * 26
    yahoo = OwnHoursYahoo(daily("08:00", "16:00"), "America/New_York", instrumentType="FUTURE")
    yahoo.trades["price"] = OwnHoursYahoo(daily("09:30", "16:00"), "America/New_York").trades["price"]
    yahoo.trades = yahoo.trades.bfill()
    assert len(fetch(yahoo, "2024-11-06 17:00", "15m")) == 3 * 26
    assert len(fetch(yahoo, "2024-11-07 17:00", "15m", full=True)) == 4 * 26
