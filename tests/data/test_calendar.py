from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import exchange_calendars
import pytest

from data import Calendar, InputError

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize("day", ["2022-06-20", "2025-01-09", "2001-09-11", "1985-12-25", "2061-07-04", "2024-06-08"])
def test_closed_days(day):
    assert not Calendar().is_session(date.fromisoformat(day))


@pytest.mark.parametrize(("day", "utc"), [("2026-03-06", "21:00"), ("2026-03-09", "20:00"), ("2026-11-27", "18:00")])
def test_closes_follow_daylight_saving_and_half_days(day, utc):
    assert Calendar().close(date.fromisoformat(day)) == datetime.fromisoformat(f"{day}T{utc}Z")


@pytest.mark.parametrize(("hour", "minute", "day"), [(11, 0, 3), (16, 14, 3), (16, 15, 4), (23, 59, 4)])
def test_the_newest_finished_session(hour, minute, day):
    assert Calendar().last_finished(datetime(2024, 6, 4, hour, minute, tzinfo=NEW_YORK)) == date(2024, 6, day)


def test_every_exchange_that_the_library_names_can_be_used():
    zones = {name: Calendar(name).zone.key for name in exchange_calendars.get_calendar_names()}
    assert (zones["NASDAQ"], zones["XKRX"], zones["XDFM"]) == ("America/New_York", "Asia/Seoul", "Asia/Dubai")
    dubai = exchange_calendars.get_calendar("XDFM", start="2022-01-03", end="2022-12-31")  # its first year
    assert Calendar("XDFM").sessions(date(2022, 1, 3), date(2022, 12, 31)) == list(dubai.sessions.date)


def test_saturday_in_singapore_is_friday_in_new_york():
    now = datetime(2023, 5, 6, 3, tzinfo=ZoneInfo("Asia/Singapore"))
    assert Calendar().date_at(now) == date(2023, 5, 5)
    assert Calendar().is_open(now)
    assert not Calendar().is_open(now + timedelta(hours=1))


def test_an_extra_closure_is_stepped_over():
    calendar = Calendar(closed=[date(2029, 12, 31)])
    assert calendar.next_session(date(2029, 12, 28)) == date(2030, 1, 2)
    assert calendar.previous_session(date(2030, 1, 1)) == date(2029, 12, 28)
    with pytest.raises(InputError, match="closed on 2029-12-31"):
        calendar.open(date(2029, 12, 31))


def test_a_year_has_its_sessions():
    assert len(Calendar().sessions(date(2023, 1, 1), date(2023, 12, 31))) == 250


@pytest.mark.parametrize(("exchange", "next_day", "hour"), [("XSHG", 4, "01:30"), ("XSAU", 3, "07:00")])
def test_beyond_the_known_holidays_the_usual_weekdays_trade_with_a_warning(exchange, next_day, hour):
    with pytest.warns(UserWarning, match=f"holidays of {exchange} in 2041 are not known"):
        session = Calendar(exchange).next_session(date(2041, 3, 1))
        opens = Calendar(exchange).open(session)
    assert opens == datetime.fromisoformat(f"2041-03-0{next_day}T{hour}Z")


@pytest.mark.filterwarnings("error")
def test_there_is_no_warning_for_a_year_whose_holidays_are_known():
    assert not Calendar("XSHG").is_session(date(2024, 10, 1))


def test_a_day_without_a_close_may_start_after_midnight():
    calendar = Calendar("24/7+20")
    assert calendar.session_at(datetime(2024, 6, 9, 0, 19, tzinfo=UTC)) == date(2024, 6, 8)
    assert calendar.open(date(2024, 6, 9)) == datetime(2024, 6, 9, 0, 20, tzinfo=UTC)
    with pytest.raises(InputError, match="Unknown exchange"):
        Calendar("24/7+60")


def test_bad_input():
    with pytest.raises(InputError, match="Did you mean 'XNYS'"):
        Calendar("XNYSE")
    with pytest.raises(InputError, match="needs a zone"):
        Calendar().last_finished(datetime(2024, 6, 4))
