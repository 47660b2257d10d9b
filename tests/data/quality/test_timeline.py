import numpy as np
import pandas as pd
import pytest

import data
from data import Bars, InputError
from tests.data.prices import history, saved, walk

NEW_YORK = "America/New_York"
DAYS = pd.bdate_range("2023-03-01", periods=40)  # the clocks change among them
ALL_WEEK = pd.date_range("2023-03-01", periods=40)
HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in DAYS for hour in range(10, 16)])


def at(times, frame=None):
    return (walk(len(times)) if frame is None else frame).set_axis(pd.DatetimeIndex(times, name="date"))


def assert_lined_up(bars, rows):
    assert len(bars) == rows
    np.testing.assert_allclose(bars.close[:, 0], bars.close[:, 1])


def test_times_with_and_without_a_zone_need_the_zone(tmp_path):
    folder = saved(tmp_path, A=at(HOURS), B=at(HOURS.tz_localize(NEW_YORK)))
    with pytest.raises(InputError, match="--zone"):
        data.load(folder)
    assert_lined_up(data.load(folder, zone=NEW_YORK), len(HOURS))


def test_plain_times_on_different_clocks_need_their_zones():
    frames = {"A": at(HOURS), "B": at(HOURS.tz_localize(NEW_YORK).tz_convert(None))}
    with pytest.raises(InputError, match="--zone"):
        Bars.from_frames(frames)
    assert_lined_up(Bars.from_frames(frames, zone=f"{NEW_YORK},B=UTC"), len(HOURS))
    assert len(Bars.from_frames({"A": at(HOURS), "thin": at(HOURS[HOURS.hour > 11])})) == len(HOURS)


def test_a_header_may_name_the_zone(tmp_path):
    utc = at(HOURS.tz_localize(NEW_YORK).tz_convert(None)).rename_axis("Time (UTC)")
    assert_lined_up(data.load(saved(tmp_path, A=at(HOURS), B=utc), zone=NEW_YORK), len(HOURS))


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_comes_twice(order):
    times = pd.date_range("2023-11-05 03:00", periods=12, freq="30min", tz="UTC")
    frame = at(times.tz_convert(NEW_YORK).tz_localize(None))
    found = history(frame[::order], zone=NEW_YORK)
    assert (found.times == times.tz_localize(None)).all() and found.close.tolist() == frame.close.tolist()
    with pytest.raises(InputError, match="--zone"):
        history(at(pd.date_range("2023-03-12", periods=8, freq="h")), zone=NEW_YORK)


@pytest.mark.parametrize("other", [HOURS + pd.Timedelta("30min"), HOURS.union(HOURS + pd.Timedelta("30min")), DAYS])
def test_intraday_bars_that_overlap_are_refused(other):
    with pytest.raises(InputError, match="separately"):
        Bars.from_frames({"A": at(HOURS), "B": at(other)})


@pytest.mark.parametrize(
    "stamps",
    [
        (DAYS - pd.Timedelta("7h")).tz_localize(NEW_YORK),
        (DAYS - pd.Timedelta("7h")).tz_localize(NEW_YORK).tz_convert(None),
        DAYS.tz_localize("Asia/Tokyo").tz_convert("UTC"),
        DAYS.tz_localize("Asia/Kolkata").tz_convert(None),
        DAYS.tz_localize("Europe/London").tz_convert("UTC"),
        DAYS.tz_localize(NEW_YORK).tz_convert("UTC"),
        (DAYS + pd.Timedelta("16h")).tz_localize(NEW_YORK).tz_convert("UTC"),
        (DAYS + pd.Timedelta("16h")).tz_localize(NEW_YORK).tz_convert("Asia/Tokyo"),
        DAYS + pd.Timedelta("23:59:59"),
    ],
)
def test_a_daily_bar_is_dated_by_its_session(stamps):
    assert (history(at(stamps)).times == DAYS).all()


def test_a_week_from_sunday_to_thursday_keeps_its_dates():
    days = DAYS - pd.Timedelta("1D")
    for stamps in days, (days + pd.Timedelta("17h")).tz_localize("Asia/Jerusalem"):
        assert (history(at(stamps)).times == days).all()


def test_months_and_seven_day_weeks_stamped_at_a_far_midnight():
    months, days = pd.date_range("2020", periods=24, freq="MS"), pd.date_range("2020", periods=24)
    assert (history(at(months.tz_localize("Asia/Tokyo").tz_convert("UTC"))).times == months).all()
    assert (history(at(days.tz_localize("Asia/Tokyo").tz_convert("UTC")), zone="Asia/Tokyo").times == days).all()


@pytest.mark.parametrize(
    ("one", "other", "a_year"),
    [
        ("MS", "ME", 12),
        ("BMS", "MS", 12),
        ("BME", "ME", 12),
        ("QS", "QE", 4),
        ("W-MON", "W-FRI", 52),
        ("W-MON", "W", 52),
    ],
)
def test_one_row_a_period_however_it_is_dated(one, other, a_year):
    ranges = [pd.date_range("2018-01-01", periods=60, freq=freq) for freq in (one, other)]
    bars = Bars.from_frames({"A": at(ranges[0]), "B": at(ranges[1])})
    assert_lined_up(bars, 60)
    assert bars.periods_per_year == a_year
    assert (Bars.from_frames({"A": at(ranges[0]), "B": at(ranges[0])}).times == ranges[0]).all()


def test_a_sunday_is_placed_by_the_prices_or_by_the_user():
    sundays, fridays = (pd.date_range("2017-12-31", periods=60, freq=freq) for freq in ("W", "W-FRI"))
    assert_lined_up(Bars.from_frames({"A": at(sundays), "B": at(fridays)}), 60)
    unrelated = {"A": at(sundays, walk(seed=1)), "B": at(fridays)}
    with pytest.raises(InputError, match="--dated-at"):
        Bars.from_frames(unrelated)
    assert [len(Bars.from_frames(unrelated, dated_at=end)) for end in ("start", "end")] == [60, 61]
    with pytest.raises(InputError, match="--dated-at"):
        Bars.from_frames({"A": at(fridays - pd.Timedelta("2D")), "B": at(fridays)})


@pytest.mark.parametrize("freq", ["W-MON", "MS"])
def test_a_long_bar_among_daily_ones_shows_no_price_from_another_day(freq):
    daily = walk(260).drop(pd.Timestamp("2023-04-07"))
    slow = daily.resample(freq, label="left", closed="left").agg({"open": "first", "close": "last"})
    bars = Bars.from_frames({"D": daily, "S": slow})
    rows = ~np.isnan(bars.close[:, 1])
    assert (len(bars), rows.sum()) == (len(daily), len(slow))
    assert bars.close[rows, 1].tolist() == bars.open[rows, 1].tolist() == bars.close[rows, 0].tolist()


@pytest.mark.parametrize(("freq", "later"), [("W-MON", "4D 20h"), ("W-MON", "2D"), ("MS", "17D 16h")])
def test_a_last_row_from_within_the_period_is_merged_into_it(freq, later):
    times = pd.date_range("2020-01-01", periods=30, freq=freq)
    frame = at([*times, times[-1] + pd.Timedelta(later)])
    found = history(frame)
    assert (found.times == times).all()
    last = frame[-2:]
    expected = [last.open.iloc[0], last.high.max(), last.low.min(), last.close.iloc[1], last.volume.sum()]
    assert found.values[:5, -1].tolist() == expected


def resampled(daily, freq, **how):
    return daily.resample(freq, **how).agg({"open": "first", "close": "last"}).dropna()


LEFT = {"label": "left", "closed": "left"}
LONG_BARS = [
    *((freq, LEFT) for freq in ("2D", "3D", "3B", "10D", "2W-MON", "W-WED", "W-SAT", "W-SUN", "SMS", "2MS", "QS-FEB")),
    *((freq, {"label": "left"}) for freq in ("W-FRI", "W-MON", "ME")),
    *((freq, {}) for freq in ("W-MON", "W-WED", "2W-FRI", "2ME", "YS")),
]


@pytest.mark.parametrize(("freq", "how"), LONG_BARS)
def test_a_bar_of_any_length_is_seen_on_the_day_of_its_close(freq, how):
    daily = walk(520 if freq == "YS" else 1000).drop(pd.to_datetime(["2023-04-07", "2023-05-29"]))
    slow = resampled(daily, freq, **how)
    bars = Bars.from_frames({"D": daily, "S": slow}).until(daily.index[-1])
    rows = ~np.isnan(bars.close[:, 1])
    assert len(bars) == len(daily) and rows.sum() >= len(slow) - 1
    assert bars.close[rows, 1].tolist() == bars.open[rows, 1].tolist() == bars.close[rows, 0].tolist()


@pytest.mark.parametrize("freq", ["3D", "2W-MON", "W-SAT", "2MS", "6MS"])
def test_long_bars_that_nothing_places_need_the_users_word(freq):
    daily = walk(600, seed=1)
    frames = {"D": walk(600), "S": resampled(daily, freq, **LEFT)}
    with pytest.raises(InputError, match="--dated-at S=start"):
        Bars.from_frames(frames)
    placed = Bars.from_frames(frames, dated_at="S=start").until(daily.index[-1]).history("S")
    assert placed.close.tolist() == daily.close[placed.times].tolist()


def test_months_dated_in_their_middle_are_seen_at_their_end():
    daily = walk(1500)
    slow = resampled(daily, "MS")
    placed = Bars.from_frames({"D": daily, "S": at(slow.index + pd.Timedelta("14D"), slow)}).history("S")[:-1]
    assert placed.close.tolist() == daily.close[placed.times].tolist()


def test_weeks_dated_on_the_saturday_before_share_their_row():
    fridays = pd.date_range("2018-01-05", periods=60, freq="W-FRI")
    assert_lined_up(Bars.from_frames({"A": at(fridays), "B": at(fridays - pd.Timedelta("6D"))}), 60)
    frames = {"A": at(fridays), "B": at(fridays - pd.Timedelta("7D"))}
    assert_lined_up(Bars.from_frames(frames, dated_at="B=start"), 60)


def test_thin_stocks_and_long_bars_that_share_their_dates_are_left_alone():
    thin = walk(300, seed=1).sample(40, random_state=1).sort_index()
    assert (Bars.from_frames({"A": walk(300), "B": thin}).history("B").times == thin.index).all()
    slow = resampled(walk(300), "2W-MON", **LEFT)
    bars = Bars.from_frames({"A": slow, "B": slow[3:]})
    assert (bars.times == slow.index).all() and bars.open[:, 0].tolist() == slow.open.tolist()


@pytest.mark.parametrize(
    ("days", "stamps"),
    [
        (DAYS, DAYS - pd.Timedelta("1D")),
        (ALL_WEEK, ALL_WEEK.tz_localize("Asia/Tokyo").tz_convert("UTC")),
        (ALL_WEEK, ALL_WEEK - pd.Timedelta("2h")),
    ],
)
def test_days_that_may_be_dated_on_the_eve_are_placed_by_the_prices_or_by_the_user(days, stamps):
    assert_lined_up(Bars.from_frames({"A": at(days), "B": at(stamps)}), 40)
    unrelated = {"A": at(days), "B": at(stamps, walk(40, seed=1))}
    with pytest.raises(InputError, match="--dated-at B=start"):
        Bars.from_frames(unrelated)
    first = [Bars.from_frames(unrelated, dated_at=side).history("B").times[0] for side in ("start", "end")]
    assert first == [days[0], days[0] - pd.Timedelta("1D")]


def test_following_the_day_before_does_not_prove_a_date():
    west = walk(1000)
    east = walk(1000, seed=1).close * west.close.shift().bfill() ** 0.6
    with pytest.raises(InputError, match="--dated-at"):
        Bars.from_frames({"W": west, "E": at(west.index - pd.Timedelta("1D"), east.to_frame("close"))})


def test_days_dated_from_tuesday_to_saturday_move_back():
    assert_lined_up(Bars.from_frames({"A": at(DAYS), "B": at(DAYS + pd.Timedelta("1D"))}), 40)


@pytest.mark.parametrize(
    ("close", "written_in", "zone"),
    [("17:25:00", None, None), ("12:00:00", "UTC", None), ("14:30:00", "UTC", "Asia/Jerusalem")],
)
def test_a_sunday_to_thursday_market_stamped_at_its_close(close, written_in, zone):
    days = DAYS - pd.Timedelta("1D")
    assert (history(at((days + pd.Timedelta(close)).tz_localize(written_in)), zone=zone).times == days).all()


def test_other_columns_move_with_bars_dated_on_the_eve():
    eve = at(DAYS - pd.Timedelta("1D")).assign(mood=np.arange(40.0))
    assert Bars.from_frames({"A": at(DAYS), "B": eve}).series["mood"][:, 1].tolist() == list(range(40))
