"""Corrections that come after a symbol was dropped or renamed or an account stopped, and what they leave to read."""

import shutil

import numpy as np
import pytest

from sinnbot_runtime.errors import InputError
from tests.bot.paper.test_per_bar import bidding, deposit
from tests.bot.paper.world import HOLD, World, worked
from tests.commands import sinnbot

FREE = "slippage_bps = 0\n"
WIGGLE = np.r_[np.tile([100.0, 102], 6), [100] * 5, [102] * 7]


def only(*symbols):
    return f"sources = {[f'prices/{symbol}.csv' for symbol in symbols]}\n{FREE}{HOLD}"


def late_split(tmp_path, config):
    """A is bought at 100 on row 14, and splits on row 16. Its vendor lists that when the test says so."""
    halved = np.where(np.arange(24) < 16, WIGGLE, WIGGLE / 2)
    world = World(tmp_path, worked(A=halved, B=[10] * 24), config)
    world.live(range(13, 18))
    return world


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_bad_open_on_the_day_a_dropped_symbol_is_sold_is_mended(tmp_path, by_hand):
    world = World(tmp_path, worked(A=[100] * 60, B=[10] * 60), only("A", "B"))
    world.live([0, 1])
    world.configure(only("B"))
    world.wake()
    world.values[2, 0, [0, 2]] = 80
    world.live([2, 3, 50] if by_hand else [2, 3])
    assert world.equity() == pytest.approx(90_000, abs=0.01)
    world.values[2, 0, [0, 2]] = 100
    if by_hand:
        world.state("source")
    world.live([51 if by_hand else 4])
    assert world.equity() == pytest.approx(100_000, abs=0.01) and not world.audit().faults


@pytest.mark.parametrize("stated", [False, True])
def test_what_is_said_of_the_new_name_corrects_the_old(tmp_path, stated):
    world = late_split(tmp_path, only("A"))
    world.state("rename", "A", new_symbol="N")
    (world.prices / "A.csv").rename(world.prices / "N.csv")
    world.configure(only("N"))
    world.wake()
    assert world.holdings() == {"N": 1000}
    if stated:
        world.state("split", "N", value=2, date=world.label(16))
    else:
        world.values[16, 0, 6] = 2
    for row in 18, 19:
        world.publish(row)
        shutil.move(world.prices / "A.csv", world.prices / "N.csv")
        world.after_close(row)
        world.wake()
    assert world.holdings() == {"N": 2000} and world.equity() == 102_000 and not world.audit().faults


def test_a_stopped_account_is_corrected_and_takes_no_commands(tmp_path):
    other = '[accounts.other]\nstrategy = "hold"\ntrade = ["B"]\n'
    world = late_split(tmp_path, f'{FREE}{HOLD}trade = ["A"]\n{other}')
    world.configure(FREE + other)
    world.wake()
    world.values[16, 0, 6] = 2
    world.live([18])
    found = world.status()["accounts"]["main"]
    assert (found["state"], found["time"], found["equity"]) == ("stopped", world.label(17), 102_000)
    assert "is stopped" in sinnbot("paper", "pause", "--account", "main", "--db", world.log).err


def test_trades_and_why_follow_a_correction(tmp_path):
    world = bidding(tmp_path, [89, 99, 88, 88])
    world.live(range(1, 4))
    world.values[3, 0, :4] = 99
    world.live([4, 5])

    def listed(*flags):
        fills = sinnbot("paper", "trades", "--db", world.log, "--json", *flags).json["fills"]
        return [(fill["price"], fill["reason"]) for fill in fills]

    assert listed() == [(88, "signal: fall 1, bar.close 99")]
    assert [price for price, _ in listed("--as-booked")] == [89, 88]


def test_why_says_what_a_corrected_bar_would_have_filled(tmp_path):
    world = bidding(tmp_path, [89, 88])
    world.live(range(1, 4))
    world.values[3, 0, :4] = 87
    world.live([4])
    said = sinnbot("paper", "why", "A", world.label(2), "--db", world.log).out
    assert "it bought 10 at 87" in " ".join(said.split())


def test_a_withdrawal_in_a_pause_is_sold_for_and_is_no_loss_in_the_summary(tmp_path):
    world = World(tmp_path, worked(A=[10, 10, 10]), FREE + HOLD)
    world.live([0, 1])
    world.command("pause")
    deposit(world, -90_000)
    world.wake()
    world.live([2])
    assert world.holdings() == {"A": 1000} and world.status()["accounts"]["main"]["cash"] == 0
    said = "\n".join(body for _, body in world.alerts)
    assert "withdraw 90,000.00" in said and "(+0.00, apart from 90,000.00 taken out)" in said
    assert world.causes() == {"commands"}


def test_a_dividend_far_above_the_price_is_refused(tmp_path):
    world = World(tmp_path, worked(A=[10, 10]), HOLD)
    world.live([0, 1])
    with pytest.raises(InputError, match="for one share"):
        world.state("dividend", "A", value=500, date=world.label(1))


def test_a_withdrawal_that_misses_an_open_waits_for_its_sales(tmp_path):
    world = World(tmp_path, worked(A=[10] * 4), "live = true\n" + FREE + HOLD)
    world.live([0, 1])
    deposit(world, -20_000)
    world.live([2, 3])
    assert world.sql("SELECT cash_cents, equity_cents FROM equity ORDER BY time")[2:] == [(0, 10**7), (0, 8 * 10**6)]
    assert world.sql("SELECT shares, reason FROM fills")[1:] == [(-2000, "withdrawal")] and not world.audit().faults
