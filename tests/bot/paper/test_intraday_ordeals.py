"""A month of intraday bars with everything going wrong, and the breakout example on real ones."""

import numpy as np
import pandas as pd
import pytest

import bot
import data
from bot.paper.replay import replay
from bot.paper.settings import Settings
from bot.paper.store.database import Database
from tests.bot.paper.test_intraday import BREAKOUT
from tests.bot.paper.trading_day import wealth
from tests.bot.paper.world import BUSY, HOLD
from tests.commands import sinnbot
from tests.data.readers.alpaca.fake_market_data import DROP
from tests.data.readers.vendors.exchange import assert_same


class Killed(BaseException):
    pass


@pytest.mark.parametrize("feed", ["yahoo", "alpaca"])
def test_a_hard_month_ends_with_right_books(day, feed, monkeypatch):
    """It has the end of daylight saving, a split, a dividend, a holiday and a half day."""
    events = {"splits": {("A", "2024-11-12"): 4}, "dividends": {("B", "2024-11-18"): 0.5}}
    accounts = BUSY + HOLD.replace("main", "hold")
    world = day(feed, accounts, 60, ("2024-10-28", "2024-11-29"), step=30, **events)
    times = world.times("2024-10-30 09:30", "2024-11-29 23:00")
    rng, commit, kills, reported = np.random.default_rng(1), Database.commit, 0, set()

    def commit_or_die(database):
        if rng.random() < 0.05 and world.service:
            raise Killed
        commit(database)

    monkeypatch.setattr(Database, "commit", commit_or_die)
    while True:
        try:
            with world.daemon():
                for time in times:
                    is_out = "11-05 11:00" <= time <= "11-05 14:00" or "11-11 15:00" <= time <= "11-12 11:00"
                    is_limited = "11-14 10:00" <= time <= "11-14 11:30"
                    fault = DROP if is_out else is_limited and (429, {"message": "too many requests."})
                    world.alpaca_data.meddle = lambda *_, fault=fault: fault
                    world.yahoo.replies = dict.fromkeys("AB", ConnectionError()) if is_out else {}
                    world.yahoo.quota = 0 if is_limited else 1000
                    if not "11-15 12:00" <= time <= "11-19 12:00" and world.wake():  # the machine is off
                        reported.add(time[:5])
            break
        except Killed:
            kills += 1
    assert world.wake() == {} and kills > 10
    assert reported == {"11-05", "11-11", "11-12", "11-14"}

    bars = world.archived()
    truth = {symbol: world.exchange.truth(symbol, 60) for symbol in "AB"}
    for symbol in "AB":
        assert_same(bars.history(symbol), truth[symbol])
        assert_same(data.stored(symbol, feed=feed, interval="60m"), truth[symbol])
    world.assert_no_fill_precedes_its_order()
    for account in "main", "hold":
        assert not world.audit(account).faults
        fills = world.sql("SELECT time, symbol, shares FROM fills WHERE account = ?", account)
        assert world.equity(account) == pytest.approx(wealth(fills, truth), abs=0.01 * len(fills) + 0.02)
    assert len(world.fills()) > 30 and {"delay", "downtime"} <= world.causes()
    summaries = world.titles("Summary")
    assert summaries[-1] == "Summary for 2024-11-29" and len(set(summaries)) >= 21
    assert {title.split()[0] for title, _ in world.alerts} == {"Summary", "Problem", "Recovered"}


@pytest.mark.parametrize("regular_hours", [True, False])
def test_the_opening_range_breakout_is_flat_every_night(shared, regular_hours):
    bars = data.load(shared / "market/five_minute", zone="UTC", regular_hours=regular_hours)
    fills = bot.backtest(BREAKOUT, bars).fills
    local = pd.DatetimeIndex(fills["time"]).tz_localize("UTC").tz_convert("America/New_York")
    assert fills.groupby([local.date, "symbol"])["shares"].sum().abs().max() < 1e-6
    assert len(fills) > 1500 and (bars.minutes_to_close[bars.times.get_indexer(fills["time"])] >= 0).all()


def test_the_opening_range_breakouts_replay_equals_its_backtest(shared, tmp_path):
    bars = data.load(shared / "market/five_minute", zone="UTC", regular_hours=True).until("2024-12-02")
    bars = bars.rows(slice(bars.row_from("2024-11-26"), None))
    replayed, backtest = replay(Settings(BREAKOUT), bars, tmp_path / "replay.db"), bot.backtest(BREAKOUT, bars)
    assert len(backtest.fills) > 10 and (replayed.cents == backtest.cents).all()
    pd.testing.assert_frame_equal(replayed.fills, backtest.fills)
    assert "a backtest has the same" in " ".join(sinnbot("paper", "audit", "--db", tmp_path / "replay.db").out.split())
