import numpy as np
import pandas as pd
import pytest

import bot
from data import InputError
from tests.commands import sinnbot
from tests.markets import from_returns, write_files

FREE = {"slippage_bps": 0}


def world(rows=1200, freq="B", noise=0.002):
    """Daily factors, and a stock with loadings of 1.2 and -0.5 and an alpha of 0.04% a day."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2000-01-03", periods=rows, freq=freq)
    table = pd.DataFrame(rng.normal(0, 0.008, (rows, 2)), times, ["Mkt-RF", "SMB"]).round(4).assign(RF=0.0002)
    returns = table @ [1.2, -0.5, 1] + 0.0004 + rng.normal(0, noise, rows)
    return table, from_returns(returns.to_numpy()[:, None], freq=freq)


def by_month(table):
    return (1 + table).resample("ME").prod() - 1


def french(path, table, form, tail=""):
    rows = "".join(f"{day:{form}},{','.join(f'{100 * x:10.4f}' for x in row)}\r\n" for day, row in table.iterrows())
    head = "This file was created by using a database.\r\nMissing data are indicated by -99.99 or -999.\r\n\r\n"
    path.write_text(f"{head},Mkt-RF,SMB,RF\r\n{rows}{tail}\r\nCopyright 2021\r\n")
    return path


def regression(bars, factors, **rules):
    return bot.backtest("hold", bars, factors=factors, **FREE, **rules).factors


def test_estimates_and_intervals_are_those_of_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    table, bars = world()
    result = bot.backtest("hold", bars, factors=table)
    used = table.iloc[1:]
    fit = sm.OLS(result.returns.to_numpy() - used["RF"], sm.add_constant(used[["Mkt-RF", "SMB"]])).fit(
        cov_type="HAC", cov_kwds={"maxlags": 6, "use_correction": True}, use_t=True
    )
    found = result.factors
    a_year = len(used) / ((table.index[-1] - table.index[0]).days / 365.25)
    assert found.alpha == pytest.approx(fit.params["const"] * a_year)
    assert found.alpha_interval == pytest.approx(list(fit.conf_int().loc["const"] * a_year))
    assert found.loadings == pytest.approx(fit.params[1:].to_dict())
    assert found.loading_intervals["SMB"] == pytest.approx(list(fit.conf_int().loc["SMB"]))
    assert found.r_squared == pytest.approx(fit.rsquared)
    assert "unlikely to be luck" in found.sentence


def test_a_daily_file_in_percent_equals_a_frame_of_fractions_and_its_missing_codes_are_left_out(tmp_path):
    table, bars = world()
    table.iloc[100, 0], table.iloc[200, 1] = -0.9999, -9.99
    found = regression(bars, french(tmp_path / "daily.csv", table, "%Y%m%d"))
    expected = regression(bars, table.mask(table < -0.9))
    assert found.observations == len(table) - 3
    assert found.loadings == pytest.approx(expected.loadings)
    assert found.alpha == pytest.approx(expected.alpha)


def test_a_monthly_file_is_fitted_on_whole_months_without_its_table_of_years(tmp_path):
    table, bars = world()
    monthly = by_month(table).round(6)
    years = "\r\n Annual Factors: January-December \r\n,Mkt-RF,SMB,RF\r\n  2001,  -15.20,   18.2,    3.83\r\n"
    result = bot.backtest("hold", bars, factors=french(tmp_path / "monthly.csv", monthly, "%Y%m", years))
    used = monthly.iloc[1:-1]  # The account opens in the first month, and ends in the middle of the last.
    excess = by_month(result.returns).iloc[1:-1] - used["RF"]
    alpha, *loadings = np.linalg.lstsq(np.column_stack([np.ones(len(used)), used.iloc[:, :2]]), excess)[0]
    assert list(result.factors.loadings.values()) == pytest.approx(loadings)
    assert result.factors.alpha == pytest.approx(12 * alpha, rel=0.005)
    for dated in monthly.to_period(), monthly.to_period().to_timestamp():
        assert regression(bars, dated, fee_bps=0).loadings == pytest.approx(result.factors.loadings, abs=1e-3)


@pytest.mark.parametrize("freq", ["W-FRI", "ME"])
def test_daily_factors_are_compounded_to_slower_bars(freq):
    table, _ = world()
    returns = (1.0004 + table @ [1.2, -0.5, 1]).resample(freq).prod() - 1
    found = regression(from_returns(returns.to_numpy()[:, None], freq=freq), table)
    assert found.loadings == pytest.approx({"Mkt-RF": 1.2, "SMB": -0.5}, abs=0.04)
    assert found.alpha == pytest.approx(0.1, abs=0.02)


def test_dates_that_either_side_lacks_do_not_bend_the_loadings():
    table, bars = world(noise=0)
    rng = np.random.default_rng(1)
    holed = table[rng.random(len(table)) > 0.1].drop(table.index[300:500], errors="ignore")
    found = regression(bars.rows(np.flatnonzero(rng.random(len(bars)) > 0.1)), holed[::-1])
    assert found.loadings == pytest.approx({"Mkt-RF": 1.2, "SMB": -0.5}, abs=0.005)
    assert found.alpha == pytest.approx(0.1, abs=0.015)


def test_without_a_column_of_rates_the_runs_own_rate_is_used():
    table, bars = world()
    factors = table.drop(columns="RF")
    gap = regression(bars, factors).alpha - regression(bars, factors, risk_free=0.03).alpha
    assert gap == pytest.approx(0.03, abs=0.001)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda table: table[:15], "too few dates"),
        (lambda table: table.shift(9000, "D"), "too few dates"),
        (lambda table: by_month(table)[:1], "never negative|too few dates"),
        (lambda table: (1 + table).cumprod(), "never negative"),
        (lambda table: table[["RF"]], "a column of returns"),
        (lambda table: pd.concat([table, table]), "one row for each date"),
        (lambda table: table.assign(twice=2 * table["SMB"]), "mix of the others"),
        (lambda table: table * 10, "percent or fractions"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(spoil, words):
    table, bars = world()
    with pytest.raises(InputError, match=words):
        regression(bars, spoil(table))


def test_the_commands_print_and_report_factors_and_obey_the_reading_flags(tmp_path):
    table, bars = world()
    prices = write_files(bars, tmp_path / "prices")
    (100 * table).to_csv(tmp_path / "f.csv", sep=";", decimal=",", date_format="%d/%m/%Y", index_label="Date")
    flags = prices, "--factors", f"{tmp_path / 'f.csv'},unit=percent", "--decimal", ",", "--out", tmp_path / "r.html"
    expected = bot.backtest("hold", bars, factors=table).factors
    assert sinnbot("backtest", "hold", *flags, "--json").json["factors"]["loadings"] == pytest.approx(expected.loadings)
    assert "Factors of hold" in (tmp_path / "r.html").read_text()
    compared = sinnbot("compare", "--strategy", "hold", *flags, "--json").json
    assert compared["strategies"]["hold"]["factors"]["alpha"] == pytest.approx(expected.alpha)
    for command in ("backtest", "hold"), ("compare", "--strategy", "hold"):
        assert expected.sentence in " ".join(sinnbot(*command, *flags).out.split())
