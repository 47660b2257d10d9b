import csv

import numpy as np
import pytest

import data


def test_every_export_reads_as_expected(shared):
    with (shared / "exports" / "expected.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 20
    for row in rows:
        histories, failures = data.load_histories(shared / "exports" / row["file"])
        assert not failures
        (history,) = [histories[row["symbol"]]] if row["symbol"] else histories.values()
        assert len(history) == int(row["bars"]), row
        assert list(history.times[[0, -1]]) == [np.datetime64(row["first"]), np.datetime64(row["last"])], row
        assert history.provenance.closes == pytest.approx((float(row["first_close"]), float(row["last_close"]))), row


@pytest.mark.parametrize(
    "name", ["stocks/AAPL.csv", "as_traded/AAPL.csv", "as_traded/quandl_wiki_2014.csv", "adjusted_with_events/AAPL.csv"]
)
def test_apple_returns_the_same_over_2014_from_every_source(shared, name):
    bars = data.load(shared / "market" / name).until("2014-12-31")
    close = bars.frame(bars.close).loc["2014-01-02":, "AAPL"]
    assert close.iloc[-1] / close.iloc[0] == pytest.approx(1.4263, abs=3e-4)


def test_yahoos_own_faults_are_named_and_their_repairs_are_not(shared):
    paths = sorted((shared / "market" / "yahoo_faults").iterdir())
    assert len(paths) == 20
    for path in paths:
        (history,) = data.load_histories(path).histories.values()
        named = {finding.kind for finding in data.examine(history)} & {"100x", "split not applied"}
        fault = "100x" if "100x" in path.name else "split not applied"
        assert named == (set() if "fixed" in path.name else {fault}), path.name


def test_a_real_halving_is_reported_and_left_alone(shared):
    bars = data.load(shared / "market/stocks/AAPL.csv")
    row = bars.row_from("2000-09-29")
    assert bars.close[row, 0] / bars.close[row - 1, 0] == pytest.approx(0.481, abs=1e-3)
    assert "-52% on 2000-09-29" in bars.warnings[0]


def test_rough_data_loads_with_warnings(shared):
    bars = data.load(shared / "market/adjusted_with_events/AIG.csv")
    assert (len(bars), bars.traded.open.min() > 0) == (12792 - 1132, True)
    assert "AIG.csv, line 1822" in bars.warnings[0]
    assert len(data.load(shared / "market/rough").symbols) == 8


def test_intraday_files_share_a_timeline(shared):
    bars = data.load(shared / "market/intraday")
    assert (len(bars.symbols), bars.label(0)) == (3, "2019-12-13T16:00:00")
