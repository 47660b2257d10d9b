import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import data
from data import Bars, InputError
from tests.commands import sinnbot
from tests.markets import bars_of, rough_market, write_files

NAN = np.nan
WEEK = bars_of(A=[10.0] * 7, B=[20.0] * 7)  # from Monday 2024-01-01 to Tuesday 2024-01-09


@pytest.fixture
def read(tmp_path):
    def read(text, settings="", bars=WEEK, **options):
        (tmp_path / "x.csv").write_text(text)
        return bars.with_series([f"x={tmp_path / 'x.csv'}{settings}"], **options)

    return read


def minutes(zone=None):
    times = pd.DatetimeIndex([f"2024-01-0{day} {hour}:00" for day in (2, 3) for hour in (10, 11, 12)], tz=zone)
    return Bars.from_frames({"A": pd.Series(10.0, times)})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", [NAN, NAN, -1.5, -1.5, -1.5, 0, 0]),
        (",delay=0", [NAN, -1.5, -1.5, -1.5, -1.5, 0, 0]),
        (",delay=3", [NAN, NAN, NAN, NAN, -1.5, -1.5, 0]),
    ],
)
def test_a_value_is_known_after_its_day_and_stands_until_the_next(read, settings, expected):
    series = read("date,spread\n2024-01-06,0\n2024-01-02,-1.5\n2024-01-03,\n", settings).series["x"]
    assert_array_equal(series, np.transpose([expected, expected]))
    assert not series.flags.writeable


@pytest.mark.parametrize(
    "text",
    [
        "symbol,date,score\na,2024-01-02,1.5\nB,2024-01-03,-2\nZ,2024-01-02,9\n",
        "Date,B,A,Z\n2024-01-02,,1.5,9\n2024-01-03,-2,,\n",
        "Scores\nExported;2024-02-01\n\nDatum;Firma;Wert\n02.01.2024;A;1,5\n03.01.2024;B;-2\n30.01.2024;B;7\n",
        "ticker,date,x\nA,20240102,1.5%\nB,20240103,(2)\n\nSource: a survey\n",
        "date,symbol,spread\n2024-01-02,A,1.5\n" + "2024-01-03,B,−2\n" * 30,
        "symbol,report_date,x\nA,45293,1.5\nB,45294,-2\n",
        "2024-01-02\tA\t1.5\n2024-01-03\tB\t-2\n",
    ],
)
def test_a_table_by_symbol_in_any_shape(read, text):
    assert_array_equal(read(text).series["X"][1:4], [[NAN, NAN], [1.5, NAN], [1.5, -2]])


def test_several_columns_each_have_a_name_and_the_close_is_the_series(read):
    bars = read("DATE,OPEN,HIGH,LOW,CLOSE\n2024-01-01,2,4,1,3\n")
    assert (bars.series["x"][1, 0], bars.series["x.high"][1, 1]) == (3, 4)
    yields = "date,short,long\n2024-01-01,1,2\n"
    assert read(yields, ",column=LONG").series["x"][1, 0] == 2
    with pytest.raises(InputError, match=r"x\.short, x\.long"):
        read(yields).series["x"]


def test_events_are_one_on_the_row_on_which_they_become_known(read):
    text = "symbol,report_date\nA,2023-06-01\nA,2024-01-03\nA,2024-01-03\nB,2024-01-05\n"
    assert np.argwhere(read(text).series["x"]).tolist() == [[3, 0], [5, 1]]
    assert np.argwhere(read(text, ",ahead=7").series["x"]).tolist() == [[2, 0], [4, 1]]
    assert np.argwhere(read("date,name\n2024-01-02,FOMC\n").series["x"]).tolist() == [[2, 0], [2, 1]]


def test_a_date_known_in_advance_does_not_give_away_its_value(read):
    bars = read("date,surprise\n2024-01-04,0.3\n2024-01-09,\n", ",ahead=2")
    assert_array_equal(bars.series["x"][:, 0], [NAN] * 4 + [0.3] * 3)
    assert pd.DatetimeIndex(bars.series.upcoming("x")[:, 0]).day.fillna(0).tolist() == [0, 4, 4, 4, 0, 9, 9]


@pytest.mark.parametrize("settings", ["", ",delay=0"])
def test_a_daily_figure_is_never_seen_during_its_own_day(read, settings):
    assert_array_equal(read("date,v\n2024-01-02,5\n", settings, minutes()).series["x"][:, 0], [NAN] * 3 + [5] * 3)


def test_a_daily_figure_stamped_at_the_open_is_still_a_daily_figure(read):
    bars = read("date,v\n2024-01-02 09:30,5\n2024-01-03 09:30,6\n", "", minutes())
    assert_array_equal(bars.series["x"][:, 0], [NAN] * 3 + [5] * 3)


def test_times_of_day_count_among_intraday_bars_and_their_zones_must_be_known(read):
    text = "time,v\n2024-01-02 10:00,1\n2024-01-02 11:30,2\n"
    assert_array_equal(read(text, "", minutes()).series["x"][:3, 0], [NAN, 1, 2])
    zoned = minutes("America/New_York")
    assert_array_equal(read(text, "", zoned, zone="America/New_York").series["x"][:3, 0], [NAN, 1, 2])
    with pytest.raises(InputError, match="--zone"):
        read(text, "", zoned)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", "", "is empty"),
        ("a,b\n1,2\n", "", "no rows with a date"),
        ("date,v\n2024-01-02,1\n2024-01-02,2\n", "", "lines 2 and 3"),
        ("date,v\n2024-01-02,1\n2024-13-45,2\n", "", "line 3"),
        ("date,v\n2024-01-02,1\n,2\n", "", "line 3: the row has no date"),
        ("date,v\n01/02/2024,1\n01/03/2024,2\n", "", "--date-order"),
        ("quarter,filed,eps\n2023-09-30,2023-11-02,1\n", "", "date=filed"),
        ("symbol,date\nY,2024-01-02\nZ,2024-01-02\n", "", "none of the symbols"),
        ("date,v\n2024-01-02,1\n", ",delay=-1", "whole number of days"),
        ("date,v\n2024-01-02,1\n", ",dealy=1", "Did you mean 'delay'"),
        ("date,v\n2024-01-02,1\n", ",column=w", "Unknown column"),
    ],
)
def test_a_bad_table_gets_one_clear_error(read, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(text, settings)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("date,v\n2024-01-02,1\n2024-01-03,x1\n2024-01-04,3\n", "line 3: left out"),
        ("date,cpi\n2023-09-30,0\n2023-10-31,1\n2023-11-30,2\n2023-12-31,3\n", "delay=45"),
        ("date,v\n2023-01-02,1\n2023-01-03,1\n2023-01-04,3\n", "ends on 2023-01-04"),
        ("symbol,date,v\nA,2024-01-02,1\n", "nothing for 1 of the symbols: B"),
    ],
)
def test_what_is_doubtful_is_said(read, text, note):
    assert note in " ".join(read(text).warnings)


def test_pandas_objects_are_read_like_files():
    days = pd.to_datetime(["2024-01-02", "2024-01-04"])
    long = pd.Series([1.0, 2.0], pd.MultiIndex.from_arrays([days, ["A", "B"]]))
    series = WEEK.with_series(
        {
            "level": pd.Series([0.1 + 0.2, -2.0], days.tz_localize("Asia/Tokyo")),
            "flag": {"source": pd.Series([True, False], days), "delay": 0},
            "wide": pd.DataFrame({"B": [1, 2], "A": [3, 4]}, days),
            "long": long,
            "dates": days,
        }
    ).series
    assert series["level"][2:5, 0].tolist() == [0.1 + 0.2, 0.1 + 0.2, -2]
    assert series["flag"][1:4, 1].tolist() == [1, 1, 0]
    assert series["wide"][-1].tolist() == [4, 2] and series["long"][-1].tolist() == [1, 2]
    assert series["dates"][:, 0].tolist() == [0, 0, 1, 0, 1, 0, 0]


def test_extra_columns_of_prices_are_known_on_their_own_bar(tmp_path):
    (tmp_path / "A.csv").write_text(
        "Date,Close,Mood,Note,Adj Open\n2024-01-03,10.5,,b,1\n2024-01-02,10.5,-0.5,a,1\n2024-01-04,10.5,oops,c,1\n"
    )
    (tmp_path / "B.csv").write_text("Date,Close,mood\n2024-01-02,20.5,\n2024-01-03,20.5,2\n2024-01-04,20.5,3\n")
    bars = data.load(tmp_path)
    assert list(bars.series) == ["Mood"] and not np.isnan(bars.close).any()
    assert_array_equal(bars.series["mood"], [[-0.5, NAN], [-0.5, 2], [-0.5, 3]])
    assert "In bars.series: Mood." in " ".join(sinnbot("data", "show", tmp_path).out.split())
    frame = pd.read_csv(tmp_path / "B.csv", index_col=0, parse_dates=True)
    assert_array_equal(Bars.from_frames({"B": frame}).series["mood"][:, 0], [NAN, 2, 3])


def test_an_extra_column_moves_with_a_weekly_bar_to_the_end_of_its_week():
    weekly = pd.DataFrame({"close": 10.0, "mood": range(6)}, pd.date_range("2024-01-01", periods=6, freq="W-MON"))
    bars = Bars.from_frames({"W": weekly, "D": pd.Series(10.0, pd.bdate_range("2024-01-01", periods=30))})
    assert_array_equal(bars.series["mood"][:10, 0], [NAN] * 4 + [0] * 5 + [1])


def test_a_series_in_the_folder_of_prices_is_not_traded(tmp_path):
    write_files(WEEK, tmp_path)
    (tmp_path / "vix.csv").write_text("date,close\n2024-01-02,15\n")
    assert data.load(tmp_path, series={"vix": tmp_path / "vix.csv"}).symbols == ("A", "B")


def test_slicing_narrowing_appending_and_pickling_keep_all_that_is_seen():
    market = rough_market(1)
    scores = market.frame(np.random.default_rng(0).normal(size=market.close.shape))[::7]
    bars = market.with_watched("S1").with_series({"score": scores})
    whole, watched = bars.series["score"], bars.watched["S1"].close
    assert_array_equal(bars.rows(slice(30, 60)).series["score"], whole[30:60])
    assert_array_equal(bars.trading(["S2"]).series["score"], whole[:, [1]])
    assert_array_equal(bars.trading(["S2"]).universe.series["score"], whole)
    assert_array_equal(bars.head(50).watched["S1"].close, watched[:50])
    early = market.head(80).with_watched("S1").with_series({"score": scores[: bars.times[79]]})
    for other in early.extended(bars.rows(slice(80, None))), pickle.loads(pickle.dumps(bars)):
        assert_array_equal(other.series["score"], whole)
        assert_array_equal(other.watched["S1"].close, watched)


def test_a_watched_symbol_is_not_traded_and_adds_no_rows():
    coin = pd.DataFrame(
        {"open": 100.0, "high": [100, 100, 130, 100], "low": 100.0, "close": 100.0, "volume": 1e6},
        pd.date_range("2024-01-05", periods=4),
    )
    bars = WEEK.with_watched({"COIN": coin})
    assert bars.symbols == ("A", "B") and len(bars) == 7
    assert bars["COIN"].loc["2024-01-08"].tolist() == [100, 130, 100, 100, 3e6]  # with the weekend
    assert np.isnan(bars.watched["COIN"].close[:, 0]).tolist() == [True] * 4 + [False, False, True]
    with pytest.raises(InputError, match="nothing to trade"):
        WEEK.with_watched(["A", "B"])


def test_a_watched_symbol_keeps_its_total_return_when_its_bars_are_merged():
    market = rough_market(2)
    weekly = market.only(["S1"]).rows(np.arange(0, len(market), 3))
    seen = weekly.with_watched(market.only(["S0"])).watched["S0"].close[:, 0]
    np.testing.assert_allclose(seen, market.close[::3, 0])


def test_a_signal_of_a_watched_symbol_warms_up_on_its_earlier_bars():
    index = pd.Series(100.0 + np.arange(30), pd.bdate_range("2023-12-11", periods=30)).drop(pd.Timestamp("2024-01-03"))
    watched = pickle.loads(pickle.dumps(WEEK.with_watched({"I": index}).watched))
    average = watched.computed("I", lambda own: own["I"].close.rolling(10).mean())
    assert_array_equal(average[:, 0], index.rolling(10).mean().reindex(WEEK.times, method="ffill"))
    assert not np.isnan(average).any()
    with pytest.raises(InputError, match="one value for each of its bars"):
        watched.computed("I", lambda own: own.close[1:])


def test_a_watched_daily_bar_is_seen_by_intraday_bars_once_its_day_is_over():
    daily = pd.Series([1.0, 1.1, 1.2], pd.to_datetime(["2023-12-29", "2024-01-02", "2024-01-03"]))
    assert_array_equal(minutes().with_watched({"D": daily})["D"].close, [1, NAN, NAN, 1.1, NAN, NAN])


def test_the_real_series(shared):
    folder = shared / "market" / "series"
    bars = data.load(series={name: folder / f"{name}.csv" for name in ("vix", "earnings", "t_bill_percent")})
    vix = pd.read_csv(folder / "vix.csv", index_col=0, parse_dates=True).CLOSE
    known = pd.merge_asof(
        pd.DataFrame(index=bars.times), vix, left_index=True, right_index=True, allow_exact_matches=False
    )
    assert_array_equal(bars.series["vix"][:, 0], known.CLOSE)
    reports = pd.read_csv(folder / "earnings.csv", parse_dates=["report_date"]).query("symbol == 'IBM'").report_date
    count = reports.between(bars.times[0], bars.times[-2]).sum()
    assert bars.series["earnings"][:, bars.symbols.index("IBM")].sum() == count > 40


def test_no_damage_to_a_table_gives_anything_but_a_clear_error(tmp_path):
    rng = np.random.default_rng(0)
    sound = b"date,time,symbol,score\n2024-01-02,09:30,A,1.5\n2024-01-03,10:00,B,-2\n2024-01-04,16:00,A,3%\n"
    read = 0
    for _ in range(300):
        damaged = bytearray(sound)
        for place in rng.integers(len(sound) - 8, size=rng.integers(1, 4)):
            damaged[place : place + rng.integers(3)] = bytes([rng.choice(list(b',;\t\n" -09A.\xff\0'))])
        (tmp_path / "x.csv").write_bytes(damaged[: rng.choice([len(damaged), rng.integers(len(damaged))])])
        with contextlib.suppress(InputError):
            read += all(each.shape == (7, 2) for each in WEEK.with_series({"x": tmp_path / "x.csv"}).series.values())
    assert 30 < read < 270


YEAR = bars_of("2020-01-01", A=[10.0] * 300)


def first_seen(bars, value):
    return bars.label(np.flatnonzero(bars.series["x"][:, 0] == value)[0])


@pytest.mark.parametrize(
    ("labels", "day"),
    [
        ("2020-Q1,2020-Q2", "2020-07-01"),
        ("2020年5月,2020年6月", "2020-07-01"),
        ("2020Q1,2020Q3", "2020-10-01"),
        ("Q4 2019,Q1 2020", "2020-04-01"),
        ("2020-02,2020-03", "2020-04-01"),
        ("Feb 2020,March 2020", "2020-04-01"),
        ("202002,202003", "2020-04-01"),
        ("2020M02,2020M03", "2020-04-01"),
        ("2020.09,2020.1", "2020-11-02"),
        ("2019,2020", "2021-01-01"),
    ],
)
@pytest.mark.parametrize("header", ["Date", "", "Quarter"])
def test_the_label_of_a_period_stands_for_its_last_day(read, labels, day, header):
    first, second = labels.split(",")
    bars = read(f"{header},v\n{first},1\n{second},2\n", "", YEAR)
    assert first_seen(bars, 2) == day and "delay=" in bars.series.doubts()[0]


@pytest.mark.parametrize(("freq", "day"), [("W-MON", "2020-01-20"), ("W-SUN", "2020-01-20"), ("MS", "2020-03-02")])
def test_slower_bars_are_known_once_they_have_closed_and_other_slow_series_need_a_delay(freq, day):
    table = pd.DataFrame({"Open": 1, "Close": range(8)}, pd.date_range("2020-01-01", periods=8, freq=freq))
    assert first_seen(YEAR.with_series({"x": table}), 1) == day
    with pytest.raises(InputError, match="dated at the start of each"):
        YEAR.with_series({"x": table.Close})
    assert "look-ahead" in YEAR.with_series({"x": table.Close.shift(4, "D")}).warnings[0]
    assert "look-ahead" not in str(YEAR.with_series({"x": {"source": table.Close, "delay": 1}}).warnings)


def test_yearly_rows_below_a_table_of_months_are_left_out(read):
    bars = read(",RF\n202011,1\n202012,2\n\n Annual Factors \n,RF\n  2020,3\n", "", YEAR)
    assert bars.series["x"][-1, 0] == 2 and "line 7: 2020 is a longer period" in " ".join(bars.warnings)


def test_a_fiscal_date_needs_a_delay(read):
    text = "fiscalDateEnding,eps\n2020-03-28,2\n"
    assert first_seen(read(text, ",delay=33", YEAR), 2) == "2020-04-30"
    with pytest.raises(InputError, match="delay="):
        read(text, "", YEAR)


def test_the_evening_is_not_known_by_the_close(read):
    bars = read("time,v\n2020-03-12 09:00-04:00,1\n2020-03-12 20:00-04:00,2\n", ",delay=0", YEAR)
    assert (first_seen(bars, 1), first_seen(bars, 2)) == ("2020-03-12", "2020-03-13")


def test_true_and_false_are_numbers(read, tmp_path):
    assert read("date,on\n2024-01-01,True\n2024-01-02,False\n").series["x"][1:4, 0].tolist() == [1, 0, 0]
    (tmp_path / "A.csv").write_text("date,close,on\n2024-01-02,10.5,TRUE\n2024-01-03,10.5,FALSE\n")
    assert data.load(tmp_path / "A.csv").series["on"][:, 0].tolist() == [1, 0]


def test_a_value_with_words_for_its_date_is_left_out_with_a_note(tmp_path):
    (tmp_path / "level.csv").write_text("date,level\n2012-01-13,1\nFeb 1,2\n2012-03-14,3\n")
    assert "line 3: 'Feb 1' is not a date" in " ".join(data.load(series={"level": tmp_path / "level.csv"}).warnings)
