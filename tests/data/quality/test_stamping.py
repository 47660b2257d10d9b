import itertools

import numpy as np
import pandas as pd
import pytest

from bot.paper.clock import stamp
from data import Bars, InputError
from tests.bot.paper.world import HOLD, World, worked
from tests.commands import sinnbot
from tests.data.prices import history, saved, walk

NEW_YORK = "America/New_York"
DAYS = pd.bdate_range("2024-06-17", periods=11).drop("2024-06-19")
HOURS = {
    NEW_YORK: [("09:30", "16:00")],
    "Europe/London": [("08:00", "16:30")],
    "Asia/Kolkata": [("09:15", "15:30")],
    "Asia/Tokyo": [("09:00", "11:30"), ("12:30", "15:00")],
    "Asia/Shanghai": [("09:30", "11:30"), ("13:00", "15:00")],
}


def twins(minutes=5, hours=HOURS[NEW_YORK], days=DAYS[2:], half_day=None):
    """The same bars twice, on the local clock: stamped at their starts, and at their ends."""
    starts, ends = [], []
    for day in days:
        for first, last in [("09:30", "13:00")] if day == half_day else hours:
            close = day + pd.Timedelta(f"{last}:00")
            times = pd.date_range(day + pd.Timedelta(f"{first}:00"), close, freq=f"{minutes}min", inclusive="left")
            starts += list(times)
            ends += [*times[1:], close]
    return walk(times=starts, swing=0.001), walk(times=ends, swing=0.001)


def assert_same_rows(frames, rows, **options):
    bars = Bars.from_frames(frames, **options)
    assert len(bars) == rows
    np.testing.assert_array_equal(bars.close[:, 0], bars.close[:, 1])
    return bars


@pytest.mark.parametrize("flags", [[], ["--dated-at", "end"]])
def test_the_closing_bar_is_within_regular_hours(tmp_path, flags):
    folder = saved(tmp_path, A=twins(days=DAYS)[1])
    ran = sinnbot("backtest", "hold", folder, "--zone", NEW_YORK, "--regular-hours", *flags, "--json")
    assert ran.json["end"] == "2024-07-01T19:55:00"
    assert "780" in sinnbot("data", "show", folder, "--zone", NEW_YORK, "--regular-hours", *flags).out


@pytest.mark.parametrize(
    ("zone", "minutes"),
    [*itertools.product(HOURS, [5, 15, 30, 60]), (NEW_YORK, 1), (NEW_YORK, 120), ("Asia/Shanghai", 120)],
)
def test_the_session_shows_bars_stamped_at_their_end(zone, minutes):
    start, end = twins(minutes, HOURS[zone])
    for options in {}, {"regular_hours": True}, {"dated_at": "B=end"}:
        bars = assert_same_rows({"A": start, "B": end}, len(start), zone=zone, **options)
        assert (bars.local_times == start.index).all()
        assert any("at its end" in each for each in bars.warnings) == ("dated_at" not in options)


@pytest.mark.parametrize("minutes", [5, 60, 240])
def test_a_half_day_and_the_change_of_clocks(minutes):
    days = pd.bdate_range("2024-10-30", "2024-12-02").drop("2024-11-28")
    start, end = twins(minutes, days=days, half_day=pd.Timestamp("2024-11-29"))
    frames = {"A": start.tz_localize(NEW_YORK), "B": end.tz_localize(NEW_YORK).tz_convert("UTC")}
    assert_same_rows(frames, len(start), regular_hours=True)


@pytest.mark.parametrize("options", [{}, {"zone": NEW_YORK}])
@pytest.mark.parametrize("hours", [HOURS[NEW_YORK], [("04:00", "20:00")]])
def test_the_clock_shows_it_without_a_session(hours, options):
    start, end = twins(5, hours)
    assert_same_rows({"A": start, "B": end}, len(start), **options)


@pytest.mark.parametrize("minutes", [5, 30])
def test_the_volume_shows_it_in_extended_hours(minutes):
    start, end = twins(minutes, [("04:00", "20:00")])
    is_regular = start.index.isin(twins(minutes)[0].index)
    traded = is_regular | (np.random.default_rng(0).random(len(start)) < 0.6)
    frames = {"A": start, "B": end}
    frames = {name: each.assign(volume=np.where(is_regular, 1e6, 2e4))[traded] for name, each in frames.items()}
    assert_same_rows(frames, is_regular.sum(), zone=NEW_YORK, regular_hours=True)


def test_an_end_may_be_written_as_the_last_second():
    start, end = twins()
    assert_same_rows({"A": start, "B": end.shift(freq="-1s")}, len(start), zone=NEW_YORK)


@pytest.mark.parametrize("share", [1, 0.3, 0.1])
def test_a_bar_for_the_closing_auction_moves_nothing(share):
    frame, _ = twins(5, [("09:30", "16:05")])
    frame.loc[frame.at_time("09:30").index, "volume"] = 0
    for seed in range(10):
        thin = frame[(np.random.default_rng(seed).random(len(frame)) < share) | (frame.index.hour == 16)]
        assert (Bars.from_frames({"A": thin}, zone=NEW_YORK).local_times == thin.index).all()


@pytest.mark.parametrize("options", [{}, {"zone": NEW_YORK}])
@pytest.mark.parametrize("prefix", ["", "A="])
def test_the_flag_holds_whatever_the_session_shows(prefix, options):
    start, end = twins()
    assert (Bars.from_frames({"A": end}, dated_at=f"{prefix}start", **options).local_times == end.index).all()
    moved = Bars.from_frames({"A": start}, dated_at=f"{prefix}end", **options)
    assert (moved.local_times == start.index - pd.Timedelta("5min")).all()


@pytest.mark.parametrize("late", "AB")
@pytest.mark.parametrize(("minutes", "hours", "zone"), [(60, [("00:00", "24:00")], "UTC"), (30, HOURS[NEW_YORK], None)])
def test_a_mix_that_only_the_returns_show_is_refused(minutes, hours, zone, late):
    start, end = twins(minutes, hours)
    frames = {"A": start, "B": start} | {late: end}
    with pytest.raises(InputError, match=f"--dated-at {late}=end"):
        Bars.from_frames(frames, zone=zone)
    assert_same_rows(frames, len(start), zone=zone, dated_at=f"{late}=end")
    assert len(Bars.from_frames(frames, zone=zone, dated_at=f"{late}=start")) > len(start)


@pytest.mark.parametrize("side", ["start", "end"])
def test_one_flag_for_a_mix_is_refused(side):
    with pytest.raises(InputError, match="--dated-at"):
        Bars.from_frames(dict(zip("AB", twins(), strict=True)), zone=NEW_YORK, dated_at=side)


def test_other_columns_and_watched_symbols_move_with_their_bars():
    start, end = twins()
    bars = Bars.from_frames({"A": end.assign(mood=np.arange(len(end)) / 2)}, zone=NEW_YORK, watch={"W": end})
    assert bars.series["mood"][:, 0].tolist() == (np.arange(len(end)) / 2).tolist()
    assert np.ravel(bars["W"].close).tolist() == start.close.tolist()


@pytest.mark.parametrize("stamped", [0, 1])
@pytest.mark.parametrize(
    ("zone", "hours", "minutes", "a_day"),
    [
        (NEW_YORK, ("09:00", "16:00"), 60, 7),
        (NEW_YORK, ("08:00", "16:00"), 120, 4),
        ("Asia/Kolkata", ("09:00", "15:30"), 30, 13),
    ],
)
def test_a_bar_that_spans_the_open_is_within_regular_hours(zone, hours, minutes, a_day, stamped):
    frame = twins(minutes, [hours], DAYS[3:6])[stamped]
    bars = Bars.from_frames({"A": frame}, zone=zone, regular_hours=True)
    assert len(bars) == 3 * a_day and bars.open[0, 0] == frame.open.iloc[0]
    assert bars.minutes_since_open[0] in (15, 30) and bars.minutes_to_close[a_day - 1] == 0


def test_a_bar_that_spans_the_open_is_left_out_if_it_has_earlier_trades():
    frame, _ = twins(60, [("04:00", "20:00")], DAYS[3:6])
    assert len(history(frame, zone=NEW_YORK, regular_hours=True)) == 18


def test_a_paper_account_takes_a_bar_as_soon_as_it_has_ended(tmp_path):
    start, end = (each.tz_localize(NEW_YORK) for each in twins(days=DAYS[2:5]))
    world = World(tmp_path, worked(A={"close": [1]}), f'interval = "5m"\nslippage_bps = 0\n{HOLD}')
    for row in range(154, 162):
        world.write("A", start[: row + 1].to_csv())
        world.write("B", end[: row + 1].to_csv())
        world.clock.time = (end.index[row] + pd.Timedelta("40s")).to_pydatetime()
        assert world.wake() == {}
        assert world.status()["accounts"]["main"]["time"] == stamp(start.index[row].tz_convert(None).to_datetime64())
    first, second = world.fills()
    assert (
        (first[0], first[3]) == (second[0], second[3]) == ("2024-06-24T13:30:00", pytest.approx(start.open.iloc[156]))
    )


@pytest.mark.parametrize("regular_hours", [False, True])
def test_real_files_with_extended_hours_are_read_alike_with_either_stamp(shared, regular_hours):
    for path in sorted((shared / "market/five_minute").iterdir()):
        start = pd.read_csv(path, index_col=0, parse_dates=True)[-6000:]
        frames = {"A": start, "B": start.shift(freq="5min")}
        bars = Bars.from_frames(frames, zone="UTC", regular_hours=regular_hours)
        np.testing.assert_array_equal(bars.close[:, 0], bars.close[:, 1])
        assert bars.times.isin(start.index).all()
