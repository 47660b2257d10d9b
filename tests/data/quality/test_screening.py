import numpy as np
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


@pytest.mark.parametrize("since", ["2023-02-09", "2023-02-15"])
def test_a_split_listed_on_the_wrong_day_counts_once(since):
    assert history(with_event(moved(walk(), 0.5, since), split=2)).growth.prod() == 2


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
