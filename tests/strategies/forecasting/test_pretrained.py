from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import data
from bot.research.forecast.skill import Skill
from data import InputError
from data.bars import Bars, Traded
from strategies import forecast
from strategies.forecasting import pretrained
from strategies.forecasting.forecaster import forget
from strategies.forecasting.pretraining import pretrain
from tests.commands import sinnbot
from tests.markets import industries, random_walks, rough_market, write_files

WIDE = industries(0, rows=1000, reversal=0.3)  # from 2000 into 2003


def weights(networks):
    return [np.concatenate([values.ravel() for values in each.ranks.to_arrays()[1].values()]) for each in networks]


def test_one_stock_with_two_months_of_history_gets_a_forecast():
    made = forecast(random_walks(0, 45, 1, start="2025-01-06"))
    assert np.isnan(made.expected[:40]).all()
    assert len(set(made.expected[40:, 0])) == 5
    assert made.quantile(0.95)[-1, 0] - made.quantile(0.05)[-1, 0] == pytest.approx(2 * 1.645 * 0.015, rel=0.4)


def test_the_shipped_file_is_small_and_each_network_serves_only_later_bars():
    assert pretrained.SHIPPED_FILE.stat().st_size < 3_000_000
    bars = data.load()
    fits = forecast(bars).fits
    assert [fit.pretrained.through.item().year + 1 for fit in fits] == [bars.times[fit.row].year for fit in fits]
    assert str(pretrained.load("shipped")[-1].through) == "2026-07-09"


@pytest.mark.parametrize("calendar", [{"freq": "5min"}, {"freq": "W"}, {"freq": "D"}, {"start": "1990-01-01"}], ids=str)
def test_other_bars_are_forecast_without_them(calendar):
    bars = random_walks(0, 700, 2, **{"start": "2020-01-06"} | calendar)
    assert np.isfinite(forecast(bars).expected[-1]).all()
    np.testing.assert_array_equal(forecast(bars).expected, forecast(bars, networks="none").expected)


def test_their_say_fades_on_a_wide_market_of_random_walks():
    skill = Skill.of(random_walks(0, 1500, 60, start="2010-01-04"), {})
    first, last = (fit.calibration.shares[0] for fit in (skill.forecast.fits[0], skill.forecast.fits[-1]))
    assert last < first / 3
    assert "beats" not in skill.sentence


def test_they_rank_real_stocks_from_a_few_months_of_history(shared):
    bars = data.load(shared / "market/stocks")
    halves = [bars.rows(slice(start, start + 165)) for start in range(2000, 4400, 125)]
    assert np.mean([Skill.of(half, {}).scores["rank_correlation"] for half in halves]) > 0.015


def test_a_trained_file_brings_what_a_wide_market_taught_to_three_new_stocks(tmp_path):
    folder = write_files(WIDE, tmp_path / "prices")
    for name in ("a.npz", "b.npz"):
        assert sinnbot("train", folder, "--out", tmp_path / name).code == 0
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    few = [industries(seed, rows=240, symbols=3, reversal=0.3, start="2004-01-05") for seed in range(1, 11)]
    skills = [Skill.of(bars, {"networks": str(tmp_path / "a.npz")}) for bars in few]
    pairs = [
        np.concatenate([each[40:-1].ravel() for each in arrays])
        for arrays in zip(*((s.forecast.expected, s.outcome) for s in skills), strict=True)
    ]
    assert np.corrcoef(*pairs)[0, 1] > 0.05


def test_training_learns_nothing_from_later_years_from_non_members_or_from_the_order_of_symbols():
    membership = np.ones(WIDE.close.shape, bool)
    membership[300:, 0] = False
    bars = replace(WIDE, membership=membership)
    outside = np.where(membership, 1, np.random.default_rng(0).uniform(0.5, 2, membership.shape))
    traded = Traded(*((values * outside)[:, ::-1] for values in bars.traded[:5]), *bars.traded[5:])
    other = Bars(bars.times, bars.symbols[::-1], traded, membership=membership[:, ::-1]).until("2002")
    whole, cut = weights(pretrain(bars)), weights(pretrain(other))
    assert 0 < len(cut) < len(whole)
    np.testing.assert_array_equal(cut, whole[: len(cut)])


@pytest.mark.parametrize("bars", [random_walks(0, 900, 5), random_walks(0, 900, 30, freq="h")], ids=["few", "hourly"])
def test_training_refuses_what_it_cannot_learn_from(bars):
    with pytest.raises(InputError, match=r"20 members|daily bars"):
        pretrain(bars)


def test_a_file_trained_by_release_2_forecasts_as_it_comes_and_is_fine_tuned():
    """It learned, to the end of 2001, a market in which a share of each symbol's own move comes back."""
    networks = str(Path(__file__).with_name("trained_by_release_2.npz"))
    bars = industries(1, rows=600, reversal=0.3, start="2004-01-05")
    made = forecast(bars, networks=networks, features={"close": bars.close})
    for rows in (bars.head(240), bars):
        assert Skill.of_forecast(rows, made.part(slice(len(rows))), len(rows) - 200).scores["rank_correlation"] > 0.05


def test_fine_tuning_learns_a_market_that_goes_against_all_that_was_pretrained():
    trending = industries(0, rows=900, reversal=-0.3, start="2010-01-04")
    years = Skill.of(trending, {}).by_year["outlook_rank_correlation"]
    assert years[2010] < 0 < 0.04 < years[2012]


def test_the_size_of_the_network_is_the_users_where_it_starts_from_scratch():
    bars = random_walks(0, 400, start="2010-01-04")
    for settings in ({"members": 1}, {"members": 6}, {"window": 0}):
        assert not np.array_equal(forecast(bars, **settings).expected[-1], forecast(bars).expected[-1])
    small, large = (forecast(bars, networks="none", layers=layers).expected[-1] for layers in ("4", "8x4"))
    assert not np.array_equal(small, large)


def test_a_missing_or_damaged_file_is_named(tmp_path):
    (tmp_path / "cut.npz").write_bytes(pretrained.SHIPPED_FILE.read_bytes()[:5000])
    for name in ("cut.npz", "absent.npz"):
        with pytest.raises(InputError, match=name):
            forecast(random_walks(0, 100), networks=str(tmp_path / name))


def test_from_the_first_bar_on_one_row_at_a_time_gives_the_same_bits():
    bars = rough_market(4, rows=70, symbols=5)
    rows = [forecast(bars.head(row + 1)).hedged[-1] for row in range(len(bars))]
    forget()
    np.testing.assert_array_equal(rows, forecast(bars).hedged)
