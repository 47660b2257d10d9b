import csv

import numpy as np
import pandas as pd
import pytest

import data


@pytest.mark.parametrize("folder", ["exports", "exports_2", "exports_3"])
def test_every_export_reads_as_expected(shared, folder):
    with (shared / folder / "expected.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if not row["notes"].startswith(("Series", "Members"))]
    assert len(rows) >= (3 if folder == "exports_3" else 7)
    for row in rows:
        histories, failures = data.load_histories(shared / folder / row["file"])
        assert not failures
        (history,) = [histories[row["symbol"]]] if row.get("symbol") else histories.values()
        assert len(history) == int(row["bars"]), row
        assert list(history.times[[0, -1]]) == [np.datetime64(row["first"]), np.datetime64(row["last"])], row
        assert history.provenance.closes == pytest.approx((float(row["first_close"]), float(row["last_close"]))), row


def test_monthly_factors_with_a_table_of_years_below(shared):
    source = {"source": shared / "exports_3/french_factors_monthly.csv", "column": "RF"}
    (record,) = data.load(series={"rf": source}).series.source_of("rf").records.values()
    assert (len(record.days), *record.values[[0, -1]]) == (240, 0.42, 0)
    assert list(record.days[[0, -1]]) == [np.datetime64("2001-03-31"), np.datetime64("2021-02-28")]


def test_members_whose_end_is_the_last_day_in(shared):
    members = data.read_members(shared / "exports_3/members_qlib_csi300.txt")
    assert len(members.spells) == 270
    assert members.at(pd.date_range("2005-04-08", "2025-08-05"), ["SZ000001"]).all()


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
    assert (len(bars), bars.traded.open.min() > 0) == (12792, True)
    assert "AIG.csv, line 1822" in bars.warnings[0] and "without an open" in bars.warnings[0]
    assert len(data.load(shared / "market/rough").symbols) == 8


def test_intraday_files_share_a_timeline(shared):
    bars = data.load(shared / "market/intraday")
    assert (len(bars.symbols), bars.iso_time(0)) == (3, "2019-12-13T16:00:00")


@pytest.mark.parametrize(
    ("name", "first_volume"),
    [
        ("exports_2/barchart_web_SPY.csv", 34_604_600),
        ("exports_2/boursorama_VALNEVA.txt", 274_693),
        ("exports_2/dukascopy_SPY_gmt.csv", 58_126_000),
        ("exports_2/coinmarketcap_BTC.csv", 40353484453.92 / 83722.3619517496),
        ("exports_2/kraken_XBTUSD_1440.csv", 0.1),
        ("exports_2/cryptodatadownload_binance_BTCUSDT.csv", 11289.35922),
        ("exports_2/AAPL_weekly.parquet", 25_776_200),
        ("exports/mt4_EURUSD_daily.csv", np.nan),
        ("exports/mt5_EURUSD_hourly.csv", np.nan),
    ],
)
def test_volume_is_in_shares_or_coins(shared, name, first_volume):
    assert data.load(shared / name).volume[0, 0] == pytest.approx(first_volume, nan_ok=True)


@pytest.mark.parametrize(("folder", "error"), [("stocks", 1e-5), ("random", 1e-5), ("rough", 1e-5), ("etfs", 3e-3)])
def test_implied_events_give_the_adjusted_closes_return(shared, folder, error):
    bars, scaled = (data.load(shared / "market" / folder, prices=prices) for prices in (None, "adjusted"))
    ratios = bars.close / scaled.close
    assert np.nanmax(np.nanmax(ratios, axis=0) / np.nanmin(ratios, axis=0)) < 1 + error
    assert (bars.traded.split == 1).all() and (bars.traded.dividend >= 0).all()
    assert (bars.traded.dividend > 0).sum(axis=0).max() < 13 * 25  # monthly at most


def test_a_fund_has_its_own_prices_and_listed_dividends(shared):
    path = shared / "market/etfs/HYG.csv"
    bars, listed = data.load(path), pd.read_csv(path)
    assert bars.traded.open[:, 0] == pytest.approx(listed.Open)
    assert bars.traded.dividend[:, 0] == pytest.approx(listed.Dividends)


def test_a_spin_off_is_paid_in_cash(shared):
    bars = data.load(shared / "market/stocks/MO.csv")
    row = bars.row_from("2008-03-31")
    assert (bars.traded.close[row, 0], bars.traded.dividend[row, 0]) == pytest.approx((22.2, 49.78), abs=0.01)


def test_wild_but_real_days_pass_and_a_dead_file_is_named(shared):
    for history in data.load_histories(shared / "market/stocks").histories.values():
        assert not [each for each in history.findings if each.kind.startswith("impossible ")]
    bars = data.load(shared / "market/random")
    assert len(bars.symbols) == 99 and "PLAOW" in bars.warnings[0]
