from unittest import mock

import numpy as np
import pytest

import bot
from bot.engine.rules import Rules
from bot.paper.replay import replay
from bot.paper.settings import Settings
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import AccountView
from bot.paper.views.ranges import ACTUAL, returns_in_range
from tests.bot.paper.world import HOLD, World, on_sessions
from tests.bot.web.serving import app_of
from tests.markets import from_returns

OPENS = 299


def world_of(folder, later, config=HOLD, known=OPENS + 1):
    """Swings of 1% a day until the account opens, and then the `later` returns."""
    returns = np.append(np.random.default_rng(0).normal(0.0004, 0.01, known), later)
    return World(folder, on_sessions(from_returns(returns[:, None])), config)


def in_range(world):
    with Journal.visiting(world.log) as journal:
        return returns_in_range(journal, AccountView.read(journal, "main"))


def test_a_fall_out_of_the_range_is_told_once_across_restarts(tmp_path):
    world = world_of(tmp_path, [0, -0.02, -0.01, -0.08, -0.05, 0.2, -0.3])
    world.live(range(OPENS, OPENS + 4))
    assert in_range(world)[ACTUAL].iloc[-1] < in_range(world)[5].iloc[-1]
    assert not world.titles("Out of range")
    world.live(range(OPENS + 4, OPENS + 8))
    (body,) = [body for title, body in world.alerts if title == "Out of range: main"]
    assert world.label(OPENS + 4) in body
    assert "in its backtest" in app_of(world).test_client().get("/account?account=main").text


def test_the_range_comes_only_from_the_bars_before_the_account_opened(tmp_path):
    world = world_of(tmp_path, np.tile([0.06, -0.05], 11))
    with mock.patch("bot.paper.daemon.service.watch_range"):  # An earlier release opens the account.
        world.evening(OPENS)
    world.evening(OPENS + 22)
    final = bot.monte_carlo(bot.backtest("hold", world.bars.head(OPENS + 1)), years=1 / 12).final_equity
    for percentile, equity in final.items():
        assert in_range(world)[percentile].iloc[-1] == pytest.approx(equity / 100_000 - 1, abs=0.006)


def test_a_replayed_account_has_the_range_that_the_daemon_gives_it(tmp_path):
    world = world_of(tmp_path, [0, -0.02, 0.01])
    world.live(range(OPENS, OPENS + 4))
    replay(Settings("hold", Rules()), world.bars, tmp_path / "replay.db", OPENS)
    with Journal.visiting(tmp_path / "replay.db") as journal:
        replayed = returns_in_range(journal, AccountView.read(journal, "hold"))
    np.testing.assert_allclose(replayed, in_range(world))


def test_a_withdrawal_is_no_fall(tmp_path):
    world = world_of(tmp_path, np.zeros(8), HOLD + 'deposit = -30000\ndeposit_every = "week"\n')
    world.live(range(OPENS, OPENS + 9))
    assert world.equity() < 71_000
    assert in_range(world)[ACTUAL].abs().max() < 0.002
    assert not world.titles("Out of range")


def test_new_rules_begin_a_new_range(tmp_path):
    world = world_of(tmp_path, np.zeros(8))
    world.live(range(OPENS, OPENS + 4))
    before = in_range(world)
    world.configure(HOLD + "max_exposure = 0.5\n")
    world.live(range(OPENS + 4, OPENS + 7))
    after = in_range(world)
    assert after.index[0] == before.index[-1]
    assert after[95].iloc[3] == pytest.approx(before[95].iloc[3] / 2, rel=0.2)


def test_an_account_with_a_short_history_trades_without_a_range(tmp_path):
    world = world_of(tmp_path, [0, -0.2, *np.zeros(20)], known=50)
    assert not world.live([49, 50, 51, 70])
    assert in_range(world) is None
    assert not world.titles("Out of range")
