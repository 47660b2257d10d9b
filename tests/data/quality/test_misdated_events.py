import numpy as np
import pandas as pd
import pytest

import bot
from data import Bars
from tests.bot.paper.world import HOLD, World, worked
from tests.commands import sinnbot
from tests.data.prices import history, saved, walk

PRICES = ["open", "high", "low", "close"]


def with_split(true, ratio, shown, listed):
    frame = true.reindex(columns=[*PRICES, "volume", "dividend", "split"]).fillna({"dividend": 0.0, "split": 1.0})
    frame.iloc[shown:, :4] /= ratio
    frame.loc[frame.index[listed], "split"] = ratio
    return frame


@pytest.mark.parametrize("offset", [-10, -2, -1, 1, 2, 10])
@pytest.mark.parametrize("ratio", [2, 3, 20, 1.5, 1.25, 1.1, 0.8, 0.5, 0.1])
def test_a_split_moves_to_the_bar_that_shows_it(ratio, offset):
    true = walk(swing=0.005)
    bars = Bars.from_frames({"A": with_split(true, ratio, 30, 30 + offset)})
    assert np.flatnonzero(bars.traded.split[:, 0] != 1).tolist() == [30]
    assert bars.close[:, 0] == pytest.approx(true.close) and bars.low[:, 0] == pytest.approx(true.low)


@pytest.mark.parametrize(("shown", "listed"), [(1, 3), (2, 0), (57, 59), (59, 57)])
def test_a_split_moves_at_either_end_of_a_file(shown, listed):
    assert Bars.from_frames({"A": with_split(walk(), 2, shown, listed)}).close[:, 0] == pytest.approx(walk().close)


@pytest.mark.parametrize("listed", [27, 33])
@pytest.mark.parametrize(("row", "move"), [(30, 0.88), (30, 1.12), (30, 0.7), (27, 1.25), (33, 1.25), (33, 0.85)])
def test_a_real_move_on_either_day_does_not_hide_the_split(row, move, listed):
    true = walk()
    true.iloc[row:, :4] *= move
    true.iloc[row, :3] = true.close.iloc[row - 1] * np.array([1, 1.3, 0.65])
    assert Bars.from_frames({"A": with_split(true, 2, 30, listed)}).close[:, 0] == pytest.approx(true.close)


@pytest.mark.parametrize("ratios", [(2, 2), (2, 0.5), (1.25, 3)])
def test_two_misdated_splits_close_together(ratios):
    frame = with_split(with_split(walk(), ratios[0], 30, 32), ratios[1], 36, 38)
    assert Bars.from_frames({"A": frame}).close[:, 0] == pytest.approx(walk().close)


@pytest.mark.parametrize("listed", [28, 32])
@pytest.mark.parametrize("form", ["other names", "adjusted close as listed", "adjusted close alone", "both"])
def test_a_split_moves_in_any_form_of_file(form, listed):
    frame = with_split(walk(), 2, 30, listed)
    as_listed = frame.close * frame.split.cumprod() / 2
    frame = {
        "other names": frame.drop(columns="dividend").rename(columns={"split": "Stock Splits"}),
        "adjusted close as listed": frame.assign(adj_close=as_listed),
        "adjusted close alone": frame[PRICES].assign(adj_close=as_listed),
        "both": frame.assign(adj_close=walk().close / 2),
    }[form]
    assert Bars.from_frames({"A": frame}).close[:, 0] == pytest.approx(walk().close)


@pytest.mark.parametrize("listed", [28, 32])
def test_a_large_dividend_moves_too(listed):
    frame = pd.DataFrame({"close": [100.0] * 30 + [80.0] * 30, "dividend": 0.0}, walk().index)
    frame.iloc[listed, 1] = 20
    assert Bars.from_frames({"A": frame}).close[:, 0] == pytest.approx(100)


def test_a_wrong_close_does_not_attract_a_false_split():
    frame = with_split(walk(), 2, 60, 33)
    frame.iloc[30, :4] /= 2
    assert (history(frame).growth == 1).all()


def test_a_small_split_that_is_rightly_dated_stays_in_a_lively_stock():
    for seed in range(100):
        assert history(with_split(walk(swing=0.03, seed=seed), 1.05, 30, 30)).column("split")[30] == 1.05


def test_the_user_can_keep_the_listed_date():
    assert history(with_split(walk(), 2, 30, 32), events="listed").column("split")[32] == 2


@pytest.mark.parametrize(("ratio", "listed"), [(2, 32), (2, 28), (1.25, 33), (0.5, 32)])
def test_no_stop_fires_and_equity_never_moves(tmp_path, ratio, listed):
    frame = with_split(walk(swing=0).assign(volume=1e7), ratio, 30, listed)
    result = bot.backtest("hold", Bars.from_frames({"A": frame}), stop_loss=0.1, slippage_bps=0)
    assert len(result.fills) == 1 and np.asarray(result.equity) == pytest.approx(100_000)
    ran = sinnbot("backtest", "hold", saved(tmp_path, A=frame), "--stop-loss", 0.1, "--slippage-bps", 0, "--json")
    assert ran.json["final_equity"] == 100_000


@pytest.mark.parametrize(("ratio", "listed"), [(2, 11), (2, 12), (2, 17), (2, 8), (1.25, 12), (1.25, 8), (0.5, 12)])
def test_a_paper_account_heals_once_both_the_price_and_the_split_are_in(tmp_path, ratio, listed):
    rows = np.arange(22)
    bars = worked(A={"close": np.where(rows < 10, 100, 100 / ratio), "split": np.where(rows == listed, ratio, 1.0)})
    world = World(tmp_path, bars, f"slippage_bps = 0\nstop_loss = 0.1\n{HOLD}")
    assert world.live(rows) == {}
    assert world.equity() == 100_000 and world.holdings() == {"A": 1000 * ratio}
    assert {cents for (cents,) in world.sql("SELECT equity_cents FROM corrected_equity")} == {10_000_000}
