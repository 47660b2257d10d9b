"""Series and watched symbols in the daemon."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bot
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from tests.bot.paper.world import World, lively
from tests.commands import sinnbot
from tests.markets import write_files

EXAMPLES = Path(__file__).parents[3] / "examples"
BARS = lively(1, 70, splits=0.02, dividends=0.03)
VIX = pd.Series(25 + 12 * np.sin(np.arange(70) / 3), BARS.times).round(2)
NAN = np.nan


def account(example, more=""):
    return f'[accounts.main]\nstrategy = "{EXAMPLES / example}.py:{example}"\n{more}\n'


def write(world, name, table):
    path = world.folder / name
    table.to_csv(path)
    os.utime(path, (0, next(world._writes)))


def seen(world):
    with Journal.visiting(world.log) as journal:
        return Archive(journal).bars


def is_sound(world):
    found = world.audit()
    return not found.faults and found.backtest_equity == pytest.approx(world.equity(), abs=0.005)


@pytest.mark.parametrize(
    ("example", "flags"),
    [
        ("regime_filter", ["--watch", "./SPY.csv", "--set", "days=5"]),
        ("vix_rule", ["--series", "vix=vix.csv", "--interest", "vix", "--risk-free", "vix.csv"]),
        ("avoid_earnings", ["--series", "earnings=earnings.csv,ahead=14"]),
    ],
)
def test_an_example_replays_equal_to_its_backtest(example, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(BARS.only(["S0", "S1"]).rows(np.delete(np.arange(70), [30, 31])), tmp_path / "prices")
    write_files(BARS.only(["S2"]), tmp_path).joinpath("S2.csv").rename("SPY.csv")
    VIX.to_csv("vix.csv")
    pd.DataFrame({"symbol": ["S0", "S1", "S0"], "date": BARS.times[[20, 34, 60]]}).to_csv("earnings.csv")
    arguments = f"{EXAMPLES / example}.py:{example}", "prices/", *flags, "--start", "2024-01-15", "--json"
    backtest = sinnbot("backtest", *arguments).json
    replayed = sinnbot("paper", "replay", *arguments, "--db", "replay.db").json
    assert len(backtest["fills"]) > 4
    assert [replayed[key] for key in ("fills", "final_equity", "sharpe")] == [
        backtest[key] for key in ("fills", "final_equity", "sharpe")
    ]
    assert sinnbot("paper", "audit", "--db", "replay.db").code == 0


def test_a_revised_or_late_figure_never_changes_what_a_row_saw(tmp_path):
    world = World(tmp_path, BARS, 'series = { vix = "vix.csv" }\n' + account("vix_rule", 'interest = "vix.csv"'))
    published = {12: VIX[:13], 13: VIX[:14] + 100 * (np.arange(14) == 13), 14: VIX[:15], 15: VIX[:14]}
    published |= {16: VIX[:17], 17: 50 - VIX[:18]}
    for row, table in published.items():
        write(world, "vix.csv", table)
        assert not world.evening(row)
    v = VIX.tolist()
    # The slip in the figure of row 13 was mended before any row saw it. That of row 14 came a day late.
    assert seen(world).series["vix"][12:, 0].tolist() == [v[11], v[12], v[13], v[13], v[15], 50 - v[16]]
    assert is_sound(world)


def test_a_stale_or_broken_series_is_a_problem_and_the_bars_go_on(tmp_path):
    world = World(tmp_path, BARS, 'series = { vix = "vix.csv" }\n' + account("vix_rule"))
    write(world, "vix.csv", VIX[:21])
    assert not world.evening(21)
    assert "stale" in world.evening(28)["series vix"]
    assert "ends on 2024-01-31" in world.status()["problems"]["series vix"]
    (tmp_path / "vix.csv").write_text("<html>Try again later</html>")
    assert "no rows with a date" in world.evening(29)["series vix"]
    write(world, "vix.csv", VIX[:31])
    assert not world.evening(30)
    assert len(seen(world)) == 31 and is_sound(world)


def test_a_series_can_join_and_leave_the_config_but_not_change_its_delay(tmp_path):
    world = World(tmp_path, BARS, account("vix_rule"))
    write(world, "vix.csv", VIX)
    assert "Unknown series 'vix'" in world.evening(20)["account main"]
    world.configure('series = { vix = { source = "vix.csv", delay = 0 } }\n' + account("vix_rule"))
    assert not world.wake()
    assert seen(world).series["vix"][:, 0].tolist() == VIX[:21].tolist()
    world.configure('series = { vix = "vix.csv,delay=2" }\n' + account("vix_rule"))
    assert "cannot change" in world.evening(21)["series vix"]
    assert is_sound(world)
    world.configure(account("vix_rule"))
    assert "Unknown series 'vix'" in world.evening(22)["account main"]
    assert not world.audit().faults


def test_a_report_that_is_moved_is_awaited_on_its_new_date(tmp_path):
    world = World(tmp_path, BARS, 'series = { earnings = "e.csv,ahead=30" }\n' + account("avoid_earnings"))
    for row in range(10, 20):
        write(world, "e.csv", pd.DataFrame({"symbol": ["S0"], "date": [BARS.times[14 if row < 13 else 17]]}))
        world.evening(row)
    bars = seen(world)
    assert bars.series.upcoming("earnings")[[12, 13], 0].tolist() == BARS.times[[14, 17]].tolist()
    assert np.flatnonzero(bars.series["earnings"][:, 0]).tolist() == [17]
    trades = [(time, shares > 0) for time, symbol, shares, _ in world.fills() if symbol == "S0"]
    assert trades == [(world.label(row), row in (11, 14, 19)) for row in (11, 13, 14, 16, 19)]
    assert is_sound(world)


def test_a_watched_symbol_is_kept_as_first_seen_and_never_traded(tmp_path):
    config = 'watch = ["prices/S2.csv"]\n' + account("regime_filter", 'set = { days = 3, index = "S2" }')
    world = World(tmp_path, BARS, config)
    world.adjusting.add("S2")
    world.values[:, 2] = [100, 100, 100, 100, NAN, 0, 1]
    world.values[:, 2, :4] += np.sin(np.arange(70))[:, None]
    first_seen = world.values[:, 2, 3].copy()
    world.values[15:, 2, :4] /= 2
    world.values[15, 2, 6] = 2  # a split, at which the vendor halves the past
    assert not world.live(range(10, 17))
    assert "stale" in world.evening(17, without=["S2"])["watched S2"]
    world.values[12, 2, :4] *= 1.02
    assert not world.evening(18)
    bars = seen(world)
    np.testing.assert_allclose(bars["S2"].close[10:], np.where(np.arange(19) == 17, NAN, first_seen[:19])[10:])
    assert bars.symbols == ("S0", "S1") and {fill[1] for fill in world.fills()} == {"S0", "S1"}
    assert is_sound(world)


def test_a_daemon_waits_briefly_for_a_watched_symbol(tmp_path):
    config = 'watch = ["prices/S2.csv"]\n' + account("regime_filter", 'set = { days = 3, index = "S2" }')
    world = World(tmp_path, BARS, config)
    world.evening(10)
    with world.daemon():
        world.evening(11, without=["S2"])
        assert len(seen(world)) == 11
        assert not world.evening(11)
    assert seen(world)["S2"].close.iloc[11] == pytest.approx(BARS.close[11, 2])


def test_an_extra_column_outlasts_a_restart_and_a_revision(tmp_path):
    (tmp_path / "mood.py").write_text("def mood(bars):\n    return bars.series['mood'] / 100\n")
    world = World(tmp_path, BARS.only(["S0"]), '[accounts.main]\nstrategy = "mood.py:mood"\n')
    for row in range(5, 9):
        world.write("S0", BARS["S0"].assign(mood=row)[: row + 1].to_csv())
        world.after_close(row)
        assert not world.wake()
    assert seen(world).series["mood"][4:, 0].tolist() == [5, 5, 6, 7, 8]
    assert len(world.fills()) == 3 and is_sound(world)


def test_the_config_takes_a_series_and_a_spread_for_the_margin_rate(tmp_path):
    (tmp_path / "mine.py").write_text("def levered(bars):\n    return bars.close * 0 + 0.5\n")
    rules = 'gross_limit = 2\nmargin_rate = "bills.csv,spread=0.015"\n'
    world = World(tmp_path, BARS, f'{rules}[accounts.main]\nstrategy = "mine.py:levered"\n')
    write(world, "bills.csv", VIX * 0 + 2)
    world.live(range(20, 25))
    fixed = {"gross_limit": 2, "margin_rate": 0.035, "start": BARS.times[20]}
    expected = bot.backtest(lambda bars: bars.close * 0 + 0.5, BARS.head(25), **fixed)
    assert expected.statistics["margin_interest"] > 0
    assert world.equity() == pytest.approx(expected.summary.final_equity, abs=0.011) and is_sound(world)
