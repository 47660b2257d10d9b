import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from data import Bars, History, InputError
from data.history import FIELDS
from sinnbot_runtime import memory


def ragged(symbols, rows, seed=0):
    """Histories that list late, skip days, pay dividends and split."""
    rng = np.random.default_rng(seed)
    days = pd.bdate_range("2001-01-01", periods=rows).to_numpy()
    histories = {}
    for j in range(symbols):
        times = days[rng.integers(rows // 2) :]
        if j % 2:
            times = times[rng.random(len(times)) < 0.9]
        close = rng.uniform(10, 20, len(times))
        events = {
            "dividend": np.where(rng.random(len(times)) < 0.02 * (j % 3), 0.25, 0.0),
            "split": np.where(rng.random(len(times)) < 0.01 * (j % 4), 2.0, 1.0),
        }
        histories[f"S{j:03}"] = History.of(times, close, high=close + 1, volume=close * 100, **events)
    return histories


def assert_as_pandas_has_them(bars, histories):
    def table(field):
        columns = {symbol: pd.Series(each.column(field), each.times) for symbol, each in histories.items()}
        return pd.DataFrame(columns).reindex(bars.times, columns=bars.symbols)

    traded = {field: table(field) for field in FIELDS}
    traded["dividend"], traded["split"] = traded["dividend"].fillna(0), traded["split"].fillna(1)
    growth = (traded["split"] * (1 + traded["dividend"] / traded["close"]).fillna(1)).cumprod()
    for field in "open", "high", "low", "close":
        assert_array_equal(getattr(bars, field), traded[field] * growth)
    assert_array_equal(bars.volume, traded["volume"] / traded["split"].cumprod())
    for field, values in zip(FIELDS, bars.traded, strict=True):
        assert_array_equal(values, traded[field])
        assert values.flags.f_contiguous and not values.flags.writeable


@pytest.mark.parametrize(
    "part",
    [
        lambda bars: bars,
        lambda bars: bars.head(150),
        lambda bars: bars.rows(slice(-5, None)),
        lambda bars: bars.rows(np.arange(3, 190, 2)).only(["S001", "S002", "S007"]),
        lambda bars: bars.head(120).extended(bars.rows(slice(120, None))),
        lambda bars: bars.head(120).extended(bars.rows(slice(120, None))).rows(slice(100, 170)),
        lambda bars: pickle.loads(pickle.dumps(bars.head(150))),
    ],
)
def test_any_part_of_ragged_bars_has_the_prices_and_events_of_its_rows(part):
    histories = ragged(9, 200)
    assert_as_pandas_has_them(part(Bars.from_histories(histories)), histories)


@pytest.mark.parametrize("row", [0, 130, -7])
def test_the_rows_since_one_keep_their_adjusted_prices(row):
    bars = Bars.from_histories(ragged(9, 200))
    grown = bars.rows(slice(-4)).since(row % len(bars)).extended(bars.rows(slice(-4, None)))
    for field in FIELDS[:5]:
        whole = getattr(bars, field)
        assert_array_equal(getattr(bars.since(row), field), whole[row:])
        assert_array_equal(getattr(grown.since(2).head(3).only(["S007"]), field), whole[row:][2:5, [7]])


def test_bars_that_grow_row_by_row_know_which_they_continue():
    histories = ragged(9, 200)
    bars = Bars.from_histories(histories)
    first = grown = bars.head(100)
    for row in range(100, len(bars)):
        grown = grown.extended(bars.rows(slice(row, row + 1)))
    assert_as_pandas_has_them(grown.rows(slice(-30, None)), histories)
    assert_as_pandas_has_them(pickle.loads(pickle.dumps(grown)), histories)
    assert grown.seeing(observations={}).continues(first) and first.continues(first)
    other = first.extended(bars.rows(slice(150, 151)))
    assert not first.continues(grown) and not grown.continues(other) and not grown.continues(bars.head(100))


def test_one_symbol_can_be_taken_out():
    histories = ragged(9, 200)
    bars = Bars.from_histories(histories)
    assert_array_equal(bars.history("S007").values, histories["S007"].values)
    assert_array_equal(bars["S007"].to_numpy().T, [getattr(bars, field)[:, 7] for field in FIELDS[:5]])


def test_groups_cover_every_symbol_once():
    bars = Bars.from_histories(ragged(450, 5000))
    bars = replace(bars, membership=bars.traded.close > 15)
    groups = list(bars.in_groups())
    assert len(groups) > 1 and sum((group.symbols for _, group in groups), ()) == bars.symbols
    for columns, group in groups:
        assert_array_equal(group.close, bars.close[:, columns])
        assert_array_equal(group.members, bars.members[:, columns])


def test_no_array_is_made_before_it_is_read():
    histories = ragged(100, 2000)
    tracemalloc.start()
    bars = Bars.from_histories(histories)
    close = bars.head(1900).close
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * close.nbytes  # five as traded, and this one


def test_bars_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**30)
    minutes = np.datetime64("2020-01-01T00:00") + np.arange(300_000)
    apart = {f"S{j}": History.of(minutes[j::1000], 1.0) for j in range(1000)}
    with pytest.raises(InputError, match=r"1,000 symbols on 300,000 rows needs about 11\.2 GiB"):
        Bars.from_histories(apart)


def test_a_watched_symbol_keeps_every_warning_but_those_on_fills():
    days = pd.bdate_range("2024-01-01", periods=30)
    halving = pd.Series(np.repeat([100.0, 50.0], 15), days)
    bars = Bars.from_frames({"A": pd.DataFrame({"open": 9.0, "close": 10.0}, days)}, watch={"orders fill": halving})
    (warning,) = bars.warnings
    assert "-50%" in warning
