import numpy as np
import pandas as pd
import pytest

import data
from tests.data.prices import history, saved, walk, with_adjusted_close

ROWS = 1000
QUARTERLY = np.where(np.arange(ROWS) % 63 == 30, 0.008, 0)


def total_return(history):
    wealth = history.close * np.cumprod(history.growth)
    return wealth / wealth[0]


def read(folder, frame, **options):
    return data.load_histories(saved(folder, A=frame), **options).histories["A"]


@pytest.mark.parametrize(
    ("start", "close_digits", "adjusted_digits"),
    [(100, 2, 2), (100, 2, 4), (100, 2, 6), (100, 6, 2), (20, 2, 2), (0.5, 4, 4), (0.01, 6, 6), (1e-4, 8, 8)],
)
def test_rounding_neither_makes_dividends_nor_loses_them(start, close_digits, adjusted_digits):
    exact = with_adjusted_close(walk(ROWS, start)[["close"]], QUARTERLY)
    frame = exact.round({"close": close_digits, "adj_close": adjusted_digits})
    found = history(frame)
    assert found.close.tolist() == frame.close.tolist()
    assert ((found.growth != 1) == (QUARTERLY > 0)).all()
    assert total_return(found) == pytest.approx(frame.adj_close / frame.adj_close.iloc[0], rel=2e-3)


def test_dividends_too_small_to_see_one_by_one_add_up():
    frame = with_adjusted_close(walk(ROWS, 10, 0.001)[["close"]], np.full(ROWS, 2e-4)).round(2)
    found = history(frame)
    assert total_return(found)[-1] == pytest.approx(frame.adj_close.iloc[-1] / frame.adj_close.iloc[0], rel=3e-3)
    assert np.count_nonzero(found.growth != 1) < ROWS / 8 and (found.growth >= 1).all()


def test_a_penny_stock_quoted_in_cents_keeps_its_dividends():
    frame = with_adjusted_close(walk(ROWS, 0.5, 0.03)[["close"]].round(2), QUARTERLY).round(6)
    assert history(frame).growth == pytest.approx(1 + QUARTERLY, abs=1e-4)


@pytest.mark.parametrize(
    ("step", "split", "paid"), [(2, 2, 0), (1.5, 1.5, 0), (0.1, 0.1, 0), (2.01, 2, 0.005), (1.37, 1, 0.37)]
)
def test_a_step_is_a_split_if_its_ratio_is_simple_and_else_cash(step, split, paid):
    frame = walk()[["close"]].assign(adj_close=lambda frame: frame.close / step)
    frame.iloc[30:, 0] /= step
    found = history(frame.round(6))
    assert (found.column("split")[30], found.column("dividend")[30] / found.close[30]) == pytest.approx(
        (split, paid), abs=1e-6
    )


def test_a_listed_dividend_is_used_only_where_it_agrees():
    frame = with_adjusted_close(walk(100), QUARTERLY[:100]).assign(Dividends=0.0)
    implied = (frame.close * QUARTERLY[:100]).to_numpy()
    frame.iloc[[30, 50, 93], -1] = round(implied[30] * 1.01, 2), 0.5, implied[93] * 100
    assert history(frame).column("dividend")[[30, 50, 93]] == pytest.approx([frame.Dividends.iloc[30], 0, implied[93]])


def test_a_listed_dividend_is_used_though_the_price_leaps_on_its_day():
    """Yahoo scales the past by 1 - dividend / the close before."""
    close = np.array([20.0] * 5 + [22.5] * 5)
    adjusted = close * np.where(np.arange(10) < 5, 1 - 0.15 / 20, 1)
    columns = {"close": close, "adj_close": adjusted, "Dividends": np.where(np.arange(10) == 5, 0.15, 0)}
    assert history(pd.DataFrame(columns, pd.bdate_range("2023-01-02", periods=10))).column("dividend")[5] == 0.15


def test_a_step_the_wrong_way_keeps_the_return_and_charges_no_dividend():
    frame = with_adjusted_close(walk(), np.where(np.arange(60) == 30, -0.01, 0))
    bars = data.Bars.from_frames({"A": frame})
    assert total_return(bars.history("A")) == pytest.approx(frame.adj_close / frame.adj_close.iloc[0])
    assert not bars.traded.dividend.any() and "2023-02-13" in bars.warnings[0]


@pytest.mark.parametrize("factor", [100, 1.3, 0.5, 0, -1, np.nan])
def test_one_bad_adjusted_close_changes_nothing(factor):
    frame = with_adjusted_close(walk(), np.zeros(60))
    frame.iloc[30, -1] *= factor
    found = history(frame)
    assert len(found) == 60 and (found.growth == 1).all()


def test_the_scaled_bars_can_be_asked_for():
    frame = with_adjusted_close(walk(), QUARTERLY[:60])
    assert history(frame, prices="adjusted").close == pytest.approx(frame.adj_close)


@pytest.mark.parametrize("digits", [2, 4, 6])
def test_a_file_that_grows_and_is_rebased_is_not_revised(tmp_path, digits):
    frame = walk(170).round(2)
    whole = with_adjusted_close(frame, QUARTERLY[:170]).round(digits)
    seen = read(tmp_path, whole[:20])
    assert (seen.values == history(whole)[:20].values).all()
    for rows in range(25, 171, 5):
        joined = data.join(
            seen[-40:], read(tmp_path, with_adjusted_close(frame[:rows], QUARTERLY[:rows]).round(digits))
        )
        assert (joined.rescale, joined.revisions) == (1, ())
        seen = seen.extended(joined.new)
    assert seen.growth == pytest.approx(1 + QUARTERLY[:170], abs=3 * 10.0**-digits / 100)


def test_later_bars_change_no_earlier_one():
    frame = with_adjusted_close(walk(200, 3, 0.03), QUARTERLY[:200]).round({"close": 2, "adj_close": 4})
    frame = frame[["close", "adj_close"]]
    whole = history(frame)
    for rows in range(1, 200, 3):
        np.testing.assert_array_equal(history(frame[:rows]).values, whole[:rows].values)


@pytest.mark.parametrize("base", [1, 0.8, 0.995, 1.1])
@pytest.mark.parametrize("digits", [2, 6])
@pytest.mark.parametrize("taken", [28, 30, 31, 35])
def test_bars_first_seen_scaled_carry_on_at_traded_prices(tmp_path, base, digits, taken):
    frame = with_adjusted_close(walk(100).round(2), QUARTERLY[:100], base).round(digits)
    seen = read(tmp_path, frame[:taken], prices="adjusted")
    for rows in range(taken + 1, 101, 2):
        fresh = read(tmp_path, frame[:rows])
        joined = data.join(seen[-40:], fresh)
        assert not joined.revisions
        seen = seen.extended(joined.new)
    assert seen.close[taken:].tolist() == frame.close[taken : len(seen)].tolist()
    assert total_return(seen) == pytest.approx(frame.adj_close[: len(seen)] / frame.adj_close.iloc[0], rel=3e-4)
