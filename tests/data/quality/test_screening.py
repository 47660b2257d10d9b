import numpy as np
import pandas as pd
import pytest

import data
from data import Bars, InputError
from tests.data.prices import history, saved, walk

PRICES = ["open", "high", "low", "close"]
DAY = "2023-02-13"  # row 30


@pytest.fixture(params=["frame", "file", "daemon"])
def read(request, tmp_path):
    """A history, and what was said about it."""

    def by_one_way(frame):
        if request.param == "daemon":
            found = data.load_histories(saved(tmp_path, A=frame)).histories["A"]
            return found, " ".join(each.message for each in found.findings)
        bars = Bars.from_frames({"A": frame}) if request.param == "frame" else data.load(saved(tmp_path, A=frame))
        return bars.history("A"), " ".join(bars.warnings)

    return by_one_way


def moved(frame, factor, since=DAY):
    frame.loc[since:, PRICES] *= factor
    return frame


def with_event(frame, dividend=0.0, split=1.0):
    frame = frame.assign(dividend=0.0, split=1.0)
    frame.loc[DAY, ["dividend", "split"]] = dividend, split
    return frame


@pytest.mark.parametrize("factor", [2, 10, 100])
@pytest.mark.parametrize("fields", [["open", "high"], ["high"], ["open", "low"], ["low"]])
def test_a_lone_impossible_price_is_not_traded_on(read, fields, factor):
    frame = walk()
    frame.loc[DAY, fields] *= factor if "high" in fields else 1 / factor
    found, said = read(frame)
    assert found.values[:4, 30] == pytest.approx([frame.close[DAY]] * 4, rel=0.04)
    assert found.close == pytest.approx(frame.close)
    assert DAY in said and all(f"{field} of" in said for field in fields)


def test_one_bad_price_does_not_vouch_for_the_next():
    frame = walk()
    frame[["open", "high"]] *= 100
    assert history(frame).values[:2].max() < 120


def test_wild_days_pass(read):
    crash, spike = moved(walk(), 0.2), walk()
    crash.loc[DAY, ["open", "high", "low"]] = 60, 95, 8
    spike.loc[DAY, ["open", "high", "volume"]] *= [3, 4, 30]
    for frame in crash, spike, walk(300, swing=0.25):
        assert read(frame)[0].values[:3] == pytest.approx(frame[PRICES[:3]].to_numpy().T)


@pytest.mark.parametrize(
    "event", [{"dividend": 50}, {"dividend": 15}, {"dividend": 9000}, {"split": 2}, {"split": 0.1}]
)
def test_an_event_that_the_price_does_not_show_is_not_booked(read, event):
    found, said = read(with_event(walk(), **event))
    assert (found.growth == 1).all()
    assert DAY in said and next(iter(event)) in said


@pytest.mark.parametrize(
    ("factor", "event"),
    [
        (0.3, {"dividend": 70}),
        (1.3, {"dividend": 1}),
        (0.3, {"dividend": 20}),
        (0.5, {"split": 2}),
        (6, {"split": 0.1}),
    ],
)
def test_real_events_are_booked(read, factor, event):
    ((field, size),) = event.items()
    assert read(with_event(moved(walk(), factor), **event))[0].column(field)[30] == size


@pytest.mark.parametrize(
    ("factor", "event", "meant"),
    [(0.5, {"split": 0.5}, 2), (0.5, {"split": 3}, 2), (10, {"split": 10}, 0.1), (0.3, {"dividend": 7000}, 70)],
)
def test_an_event_of_the_wrong_size_is_booked_as_the_price_shows_it(read, factor, event, meant):
    found, said = read(with_event(moved(walk(swing=0.001), factor), **event))
    assert found.column(next(iter(event)))[30] == meant and DAY in said


def test_no_later_bar_is_used():
    frame = with_event(moved(walk(swing=0.03), 0.5, "2023-02-15"), split=2)
    frame["high"] *= np.random.default_rng(0).uniform(1, 2.5, 60)
    whole = history(frame)
    assert 5 < np.count_nonzero(whole.column("high") != frame.high) < 55
    for rows in range(1, 60):
        np.testing.assert_array_equal(history(frame[:rows]).values, whole[:rows].values)


@pytest.mark.parametrize("fields", [["open"], ["open", "low"], ["open", "high", "low"], ["high"]])
def test_a_zero_beside_a_good_close_is_an_empty_cell(read, fields):
    zero, empty = walk(), walk()
    zero.loc[DAY, fields], empty.loc[DAY, fields] = 0, np.nan
    assert len(read(zero)[0]) == 60
    np.testing.assert_array_equal(read(zero)[0].values, read(empty)[0].values)


@pytest.mark.parametrize("fields", [PRICES, ["close"]])
def test_negative_prices_are_refused(fields):
    frame = walk(6).assign(close=[20.0, 20, 18, -37, 10, 12])
    frame = frame.assign(open=frame.close, high=frame.close + 1, low=frame.close - 1)
    with pytest.raises(InputError, match=r"2023-01-05.*Negative prices are not supported"):
        history(frame[fields])


def test_a_stray_minus_or_a_placeholder_costs_only_its_bar():
    stray, placeholder = walk(), walk()
    stray.loc[DAY, "close"] *= -1
    placeholder.loc[DAY, PRICES] = -999
    assert len(history(stray)) == len(history(placeholder)) == 59


@pytest.mark.parametrize(
    ("row", "factor", "volume"), [(30, 1.7, 1), (30, 0.6, 1), (30, 5, 60), (30, 0.2, 6), (0, 5, 1)]
)
def test_an_open_far_from_a_calm_close_is_not_traded_on(row, factor, volume):
    frame = walk()
    frame.loc[frame.index[row], ["open", "high" if factor > 1 else "low", "volume"]] *= [factor, factor, volume]
    assert history(frame).values[:4, row] == pytest.approx([frame.close.iloc[row]] * 4, rel=0.04)


def test_a_wrong_close_does_not_vouch_for_a_later_open():
    frame = walk()
    frame.loc["2023-01-30", PRICES] *= 100
    frame.loc[DAY, ["open", "high"]] *= 10
    assert history(frame).values[:2, 30].tolist() == [frame.close[DAY]] * 2


def test_a_daily_range_has_more_room_than_an_intraday_one():
    for freq, kept in ("B", True), ("5min", False):
        frame = walk(times=pd.date_range("2023-01-03 10:00", periods=60, freq=freq), swing=0.001)
        frame.iloc[30, 2] /= 1.6
        assert (history(frame).values[2, 30] == frame.low.iloc[30]) == kept


def test_a_close_that_the_next_bar_takes_back_is_named_but_stays(read):
    frame = walk()
    frame.loc[DAY, PRICES] *= 1.7
    found, _ = read(frame)
    assert [(each.kind, str(each.time)[:10]) for each in data.examine(found)] == [("spike", DAY)]
    assert found.close == pytest.approx(frame.close) and not data.suspect(found, 60)


@pytest.mark.parametrize("implied", [False, True])
@pytest.mark.parametrize(("split", "move"), [(0.2, 0.4), (0.5, 0.68), (1.5, 1.25), (1.25, 1.14), (0.1, 0.25)])
def test_a_true_split_stands_when_the_price_moves_against_it(split, move, implied):
    true = moved(walk(swing=0.002), move)
    traded = moved(true.copy(), 1 / split)
    frame = traded.assign(adj_close=true.close / split) if implied else with_event(traded, split=split)
    assert Bars.from_frames({"A": frame}).close[:, 0] == pytest.approx(true.close)


def test_a_dividend_needs_to_show_more_than_a_calm_day_can_hide():
    assert history(with_event(walk(), dividend=7)).growth.prod() == 1
    assert history(with_event(moved(walk(), 0.8), dividend=60)).growth.prod() == 1
    assert history(with_event(walk(), dividend=3)).column("dividend")[30] == 3


def test_an_unrelated_crash_does_not_pay_a_refused_dividend():
    assert history(with_event(moved(walk(), 0.56, "2023-02-20"), dividend=50)).growth.prod() == 1
    frame = walk()
    frame.loc["2023-02-20":, PRICES] -= 50
    assert history(with_event(frame, dividend=50)).column("dividend")[35] == 50


def test_a_moved_split_names_both_days(read):
    said = read(with_event(moved(walk(), 0.5, "2023-02-08"), split=2))[1]
    assert f"listed on {DAY} is booked on 2023-02-08" in said


def test_the_user_can_vouch_for_the_events():
    assert history(with_event(walk(), split=2), events="listed").column("split")[30] == 2


def test_a_low_of_zero_is_named(read):
    frame = walk()
    frame.loc[DAY, "low"] = 0
    assert DAY in read(frame)[1]


def test_a_surge_of_a_few_trades_vouches_for_nothing():
    frame = walk().assign(volume=10.0)
    frame.loc[DAY, ["open", "high", "volume"]] *= [2, 2, 50]
    assert history(frame).column("open")[30] == frame.close[DAY]
