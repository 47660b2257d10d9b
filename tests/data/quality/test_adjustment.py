import numpy as np
import pandas as pd
import pytest

import data
from data import Bars, InputError

DAYS = pd.bdate_range("2024-01-08", periods=3)
TRADED, SPLIT_ADJUSTED, ADJUSTED = [100, 99, 49.5], [50, 49.5, 49.5], [49.5, 49.5, 49.5]
DIVIDEND, SPLIT = [0, 1, 0], [0, 0, 2]


@pytest.fixture(params=["frame", "file"])
def bars_of(request, tmp_path):
    def build(columns, **options):
        frame = pd.DataFrame(columns, index=DAYS)
        if request.param == "frame":
            return Bars.from_frames({"A": frame}, **options)
        frame.to_csv(tmp_path / "A.csv")
        return data.load(tmp_path, **options)

    return build


@pytest.mark.parametrize(
    ("columns", "filled_at"),
    [
        ({"close": TRADED, "dividend": DIVIDEND, "split": [1, 1, 2]}, TRADED),
        ({"close": TRADED, "adjClose": ADJUSTED, "divCash": DIVIDEND, "splitFactor": SPLIT}, TRADED),
        ({"Close": TRADED, "Dividende": DIVIDEND, "Splits": [None, None, 2]}, TRADED),
        ({"Close": SPLIT_ADJUSTED, "Adj Close": ADJUSTED}, SPLIT_ADJUSTED),
        ({"Close": SPLIT_ADJUSTED, "Adj Close": [49.5, 49.5, None]}, SPLIT_ADJUSTED),
        ({"Close": SPLIT_ADJUSTED, "AdjClose": ADJUSTED, "Dividends": DIVIDEND}, SPLIT_ADJUSTED),
        (
            {"Close": SPLIT_ADJUSTED, "Adj Close": ADJUSTED, "Dividends": DIVIDEND, "Stock Splits": SPLIT},
            SPLIT_ADJUSTED,
        ),
        ({"close": SPLIT_ADJUSTED, "adj_close": ADJUSTED, "dividend": DIVIDEND, "split": SPLIT}, SPLIT_ADJUSTED),
        ({"Close": ADJUSTED, "Dividends": DIVIDEND, "Stock Splits": SPLIT}, ADJUSTED),
        ({"Adj Close": ADJUSTED}, ADJUSTED),
    ],
)
def test_a_dividend_and_a_split_return_nothing_in_any_form(bars_of, columns, filled_at):
    bars = bars_of(columns)
    assert bars.close[:, 0] / bars.close[0, 0] == pytest.approx([1, 1, 1])
    assert bars.traded.close[:, 0] == pytest.approx(filled_at)


def test_events_of_unknown_standing_are_asked_about(bars_of):
    columns = {"Close": [100, 99, 99], "Dividends": DIVIDEND}
    with pytest.raises(InputError, match="--prices as-traded or --prices adjusted"):
        bars_of(columns)
    assert bars_of(columns, prices="as-traded").close[:, 0] == pytest.approx([100, 100, 100])
    assert bars_of(columns, prices="adjusted").close[:, 0] == pytest.approx([100, 99, 99])


def test_the_events_of_a_dropped_row_reach_the_next_bar(bars_of):
    bars = bars_of({"close": [100, -1, 49.5], "dividend": DIVIDEND, "split": SPLIT})
    assert bars.close[:, 0] == pytest.approx([100, 100])


def test_closes_only_stand_in_for_the_whole_bar(bars_of):
    bars = bars_of({"Close": [10, 11, 12]})
    assert bars.open.tolist() == bars.high.tolist() == bars.low.tolist() == [[10], [11], [12]]
    assert np.isnan(bars.volume).all()
    assert "fill at the next close" in bars.warnings[0]


def test_frames_keep_their_order_and_their_own_dates():
    tokyo = pd.DataFrame({"close": [1, 2, 3]}, index=DAYS.tz_localize("Asia/Tokyo"))
    late = pd.DataFrame({"Date": ["2024-01-11", "2024-01-09"], "Close": [5, 4]})
    bars = Bars.from_frames({"Z": tokyo, "A": late})
    assert (bars.symbols, bars.label(0), bars.label(-1)) == (("Z", "A"), "2024-01-08", "2024-01-11")
    np.testing.assert_array_equal(bars.close.T, [[1, 2, 3, np.nan], [np.nan, 4, np.nan, 5]])
    assert bars.close.flags.f_contiguous and not bars.close.flags.writeable
    assert bars.history("A").close.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("frame", "first"),
    [
        (pd.Series([10, 11], DAYS[:2]), "2024-01-08"),
        (pd.concat({"A": pd.DataFrame({"close": [10, 11]}, DAYS[:2])}, names=["symbol", "timestamp"]), "2024-01-08"),
        (pd.DataFrame({"Date": ["01/16/2024", "01/12/2024"], "Close/Last": ["$11.00", "$10.00"]}), "2024-01-12"),
        (pd.DataFrame({"Close": ["$10", "$11"]}, DAYS[:2]), "2024-01-08"),
        (pd.DataFrame({"Close": [10, 11]}, ["2024-03-08 00:00:00-05:00", "2024-03-11 00:00:00-04:00"]), "2024-03-08"),
        (pd.DataFrame({"time": [1704724200, 1704724260], "close": [10, 11]}), "2024-01-08T14:30:00"),
        (pd.DataFrame({"Date": DAYS[0], "Time": ["09:30", "09:31"], "Close": [10, 11]}), "2024-01-08T09:30:00"),
    ],
)
def test_frames_are_read_as_their_files_would_be(frame, first):
    bars = Bars.from_frames({"A": frame})
    assert (bars.iso_time(0), bars.close[:, 0].tolist()) == (first, [10, 11])


def test_an_empty_frame_is_named():
    closes = pd.DataFrame({"close": 1}, index=DAYS)
    assert "There are no bars for B." in Bars.from_frames({"A": closes, "B": closes[:0]}).warnings


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        ({}, "no bars"),
        ({"A": [1.0]}, "not a DataFrame"),
        (pd.DataFrame({"close": 1}, index=DAYS), "Expected {symbol: frame}"),
        (
            {
                "A": pd.DataFrame(
                    {"close": 1}, index=pd.MultiIndex.from_product([["X", "Y"], DAYS]).set_names(["symbol", None])
                )
            },
            "more than one symbol",
        ),
        ({"A": pd.DataFrame({"close": [1.0]})}, "needs dates"),
        ({"A": pd.DataFrame({"volume": 1}, index=DAYS)}, "no Close column"),
        ({"A": pd.DataFrame({"close": "high"}, index=DAYS)}, "not a number"),
        ({"A": pd.DataFrame({"close": [1, 2]}, index=DAYS[[0, 0]])}, "two different bars"),
    ],
)
def test_bad_frames(frames, said):
    with pytest.raises(InputError, match=said):
        Bars.from_frames(frames)


@pytest.mark.parametrize(
    ("week", "a_year"), [("Mon Tue Wed Thu Fri", 252), ("Sun Mon Tue Wed Thu Fri", 313), ("Mon Wed Fri", 156.5)]
)
def test_a_year_has_as_many_bars_as_the_calendar_gives_it(week, a_year):
    days = pd.bdate_range("2015", "2019", freq="C", weekmask=week)
    assert Bars.from_frames({"A": pd.Series(1.0, days)}).periods_per_year == pytest.approx(a_year, abs=0.5)
