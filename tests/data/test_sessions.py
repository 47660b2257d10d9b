from datetime import date

import numpy as np
import pandas as pd
import pytest

import data
from data import Bars, InputError
from tests.commands import sinnbot
from tests.data.prices import saved, walk

NEW_YORK = "America/New_York"


def days(*dates, first="04:00", last="19:55", every="5min", zone=NEW_YORK):
    """Bars in plain UTC."""
    local = pd.DatetimeIndex(np.concatenate([pd.date_range(f"{d} {first}", f"{d} {last}", freq=every) for d in dates]))
    return walk(times=local.tz_localize(zone).tz_convert(None), swing=0.001)


def left_at(bars, local_time):
    return bars.minutes_to_close[bars.local_times.get_loc(local_time)]


def test_regular_hours_follow_half_days_holidays_and_the_change_of_clocks():
    frame = days("2024-11-01", "2024-11-04", "2024-11-28", "2024-11-29")
    bars = Bars.from_frames({"A": frame}, zone="UTC", regular_hours=True)
    by_day = pd.Series(bars.times.strftime("%H:%M"), bars.local_times.date).groupby(level=0)
    assert by_day.agg(["first", "last", "size"]).to_dict("index") == {
        date(2024, 11, 1): {"first": "13:30", "last": "19:55", "size": 78},
        date(2024, 11, 4): {"first": "14:30", "last": "20:55", "size": 78},
        date(2024, 11, 29): {"first": "14:30", "last": "17:55", "size": 42},
    }
    assert bars.minutes_to_close.tolist() == [*range(385, -1, -5), *range(385, -1, -5), *range(205, -1, -5)]
    assert bars.minutes_since_open.tolist() == [*range(5, 391, 5), *range(5, 391, 5), *range(5, 211, 5)]


def test_extended_hours_count_from_their_own_days_close_even_past_midnight_in_utc():
    bars = Bars.from_frames({"A": days("2024-11-27", "2024-11-28", "2024-11-29")}, zone="UTC")
    assert left_at(bars, "2024-11-27 04:00") == 715
    assert left_at(bars, "2024-11-27 16:00") == -5
    assert left_at(bars, "2024-11-27 19:55") == -240
    assert np.isnan(left_at(bars, "2024-11-28 10:00"))
    assert left_at(bars, "2024-11-29 13:00") == -5
    assert bars.until("2024-11-27").label(-1) == "2024-11-27 19:55 America/New_York"
    assert bars.label(bars.row_from("2024-11-28")) == "2024-11-28 04:00 America/New_York"
    assert bars.row_from(bars.times[7]) == bars.row_from(bars.iso_time(7)) == 7
    assert bars.row_from("2024-11-27T04:35-05:00") == 7


def test_the_minutes_do_not_depend_on_which_bars_follow():
    frame = days("2024-06-03", "2024-06-04")
    whole = Bars.from_frames({"A": frame}, zone="UTC", regular_hours=True)
    halted = Bars.from_frames({"A": frame.drop(frame.loc["2024-06-03 18:00":"2024-06-04 12:00"].index)}, zone="UTC")
    assert left_at(halted, "2024-06-03 13:55") == left_at(whole, "2024-06-03 13:55") == 120
    for rows in 1, 2, 78, 79:
        assert whole.head(rows).minutes_to_close.tolist() == whole.minutes_to_close[:rows].tolist()


def test_the_close_cuts_the_last_hourly_bar_short():
    frame = days("2024-06-03", "2024-06-04", first="09:30", last="15:30", every="1h")
    bars = Bars.from_frames({"A": frame}, zone="UTC")
    assert bars.minutes_to_close[:7].tolist() == [330, 270, 210, 150, 90, 30, 0]
    assert bars.minutes_since_open[6] == 390


def test_events_of_a_bar_before_the_open_move_to_the_open():
    frame = days("2024-06-03", "2024-06-04").assign(dividend=0.0, split=1.0)
    frame.loc["2024-06-04 08:00":, ["open", "high", "low", "close"]] /= 2
    frame.loc["2024-06-04 08:00", "dividend"], frame.loc["2024-06-04 08:00", "split"] = 0.25, 2
    bars = Bars.from_frames({"A": frame}, zone="UTC", regular_hours=True)
    assert (bars.traded.dividend[78, 0], bars.traded.split[78, 0]) == (0.25, 2)
    assert bars.traded.dividend.sum() == 0.25 and bars.traded.split.prod() == 2


def test_another_exchange_is_known_by_its_zone_or_by_name_and_never_taken_for_new_york():
    frame = days("2024-06-03", "2024-06-04", first="07:00", last="17:00", zone="Europe/London")
    local = frame.tz_localize("UTC").tz_convert("Europe/London").tz_localize(None)
    for bars in (
        Bars.from_frames({"A": local}, zone="Europe/London", regular_hours=True),
        Bars.from_frames({"A": frame}, zone="UTC", exchange="XLON", regular_hours=True),
    ):
        assert (bars.label(0), bars.label(-1)) == ("2024-06-03 08:00 Europe/London", "2024-06-04 16:25 Europe/London")
    unknown = Bars.from_frames({"A": frame}, zone="UTC")
    assert unknown.label(0) == "2024-06-03 06:00 UTC"
    with pytest.raises(InputError, match="--exchange"):
        unknown.minutes_to_close  # noqa: B018
    with pytest.raises(InputError, match="--exchange"):
        Bars.from_frames({"A": frame}, zone="UTC", regular_hours=True)
    with pytest.raises(InputError, match="Did you mean 'XLON'"):
        Bars.from_frames({"A": frame}, exchange="XLOND")


def test_times_in_no_zone_are_not_guessed():
    frames = {"A": days("2024-06-03", "2024-06-04")}
    with pytest.raises(InputError, match="--zone"):
        Bars.from_frames(frames, regular_hours=True)
    with pytest.raises(InputError, match="--zone"):
        Bars.from_frames(frames).minutes_to_close  # noqa: B018
    with pytest.raises(InputError, match="Check --zone"):
        Bars.from_frames(frames, zone="America/Los_Angeles", regular_hours=True)


def test_a_market_that_never_shuts_stays_in_utc():
    frames = {"A": days("2024-06-03", "2024-06-04", first="00:00", last="23:55", zone="UTC")}
    assert Bars.from_frames(frames, zone="UTC").label(0) == "2024-06-03 00:00 UTC"
    assert len(Bars.from_frames(frames, zone="UTC", regular_hours=True)) == 2 * 78


def test_daily_bars_end_at_the_close():
    bars = Bars.from_frames({"A": walk(5)}, regular_hours=True)
    assert bars.minutes_to_close.tolist() == [0] * 5 and bars.label(0) == "2023-01-02"


def test_commands_show_the_exchanges_clock_and_keep_utc_for_programs(tmp_path):
    flags = saved(tmp_path, A=days("2024-06-03", "2024-06-04")), "--zone", "UTC", "--regular-hours"
    assert "2024-06-03 09:30 America/New_York to 2024-06-04 15:55" in sinnbot("backtest", "hold", *flags).out
    assert sinnbot("backtest", "hold", *flags, "--json").json["end"] == "2024-06-04T19:55:00"
    shown = sinnbot("data", "show", *flags).out
    assert "2024-06-03 09:30" in shown and "America/New_York" in shown


def test_real_files_with_extended_hours(shared):
    bars = data.load(shared / "market/five_minute", zone="UTC", regular_hours=True)
    last = pd.Series(bars.local_times.strftime("%H:%M"), bars.local_times.date)[bars.minutes_to_close == 0]
    assert len(last) == len(set(bars.local_times.date)) == 501
    half_days = [str(day) for day in last.index[last != "15:55"]]
    assert half_days == ["2023-11-24", "2024-07-03", "2024-11-29", "2024-12-24", "2025-07-03"]
    assert len(bars) == 496 * 78 + 5 * 42
