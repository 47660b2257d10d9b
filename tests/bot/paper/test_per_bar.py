"""Per-bar strategies and deposits in a paper account."""

from pathlib import Path

import pandas as pd
import pytest

import bot
import data
from bot.engine.rules import Rules
from bot.paper.commands import leave_command
from bot.paper.settings import Settings
from bot.paper.store.journal import Journal
from tests.bot.paper.test_replay import assert_equal_to_backtest
from tests.bot.paper.world import HOLD, World, worked
from tests.commands import sinnbot
from tests.markets import rough_market

EXAMPLES = Path(__file__).parents[3] / "examples"
BIDDER = """
from strategies import buy, lag, per_bar
def bidder(bars):
    return per_bar(step, fall=lag(bars.close) - bars.close)
def step(bar, position, account):
    if bar.fall > 0.5 and bar.close > 95:
        return buy(shares=10, limit_price=bar.close - 9, stop_loss_price=bar.close - 19, good_for=4)
"""
EVERY_KIND = """
import numpy as np
from strategies import buy, flatten, move_stops, per_bar, sell
def dice(bars):
    return per_bar(step, roll=np.floor(bars.traded.close * 1000) % 12)
def step(bar, position, account):
    price = bar.close
    if bar.roll == 0:
        return buy(weight=0.3, limit_price=price * 0.98, stop_loss_price=price * 0.9, good_for=5)
    if bar.roll == 1:
        return buy(weight=0.3, stop_price=price * 1.02, limit_price=price * 1.025, good_for=3, priority=1.0)
    if bar.roll == 2:
        return sell(weight=0.2, stop_price=price * 0.98, take_profit_price=price * 0.93, good_for=4)
    if bar.roll == 3:
        return flatten(at_close=True)
    if bar.roll == 4 and position.shares > 0:
        return move_stops(stop_loss_price=price * 0.97)
"""


def bidding(tmp_path, closes, **fields):
    """It bids 90 for 10 shares on the fall to 99, for four bars, with a stop-loss at 80."""
    (tmp_path / "mine.py").write_text(BIDDER)
    config = 'slippage_bps = 0\n[accounts.main]\nstrategy = "mine.py:bidder"\n'
    return World(tmp_path, worked(A={"close": [100, 100, 99, *closes], **fields}), config)


def deposit(world, amount):
    with Journal.amending(world.log) as journal:
        leave_command(journal, "deposit", world.clock.now(), amount=amount)


@pytest.mark.parametrize(
    ("name", "rules", "values", "symbols"),
    [
        ("rsi2.py:rsi2", {"max_positions": 2}, {}, ["AAPL", "IBM", "MSFT"]),
        ("turtle.py:turtle", {"gross_limit": 2}, {}, ["AAPL", "IBM", "MSFT"]),
        ("pairs.py:pairs", {}, {}, ["IBM", "MSFT"]),
        ("dual_momentum.py:dual_momentum", {}, {"bonds": "IBM"}, ["AAPL", "IBM", "MSFT"]),
        ("risk_parity.py:balanced", {}, {}, ["AAPL", "IBM", "MSFT"]),
        ("saver.py:sixty_forty", {"deposit": 500}, {"stocks": "AAPL", "bonds": "IBM"}, ["AAPL", "IBM"]),
    ],
)
def test_each_examples_replay_equals_its_backtest(tmp_path, name, rules, values, symbols):
    bars = data.load().only(symbols).until("2005-06")  # with a split of AAPL's
    settings = Settings(str(EXAMPLES / name), Rules(**rules), values)
    assert_equal_to_backtest(settings, bars, tmp_path / "r.db", bars.row_from("2004-10"))


@pytest.mark.parametrize(
    "rules",
    [{"max_volume": 0.001, "deposit": -3000}, {"whole_shares": True, "trailing_stop": 0.05, "max_positions": 2}],
)
def test_every_kind_of_order_replays_through_splits_and_gaps(tmp_path, rules):
    (tmp_path / "mine.py").write_text(EVERY_KIND)
    settings = Settings("mine.py:dice", Rules(short=True, **rules), folder=tmp_path)
    assert_equal_to_backtest(settings, rough_market(3, rows=150), tmp_path / "r.db")


def test_a_resting_order_survives_restarts_and_a_split(tmp_path):
    world = bidding(tmp_path, [99, 49.5, 44, 44, 39], split=[1, 1, 1, 1, 2, 1, 1, 1])
    world.live(range(1, 7))
    assert world.sql("SELECT shares, limit_price, good_for, status FROM order_status ORDER BY time") == [
        (10, 90, 4, "carried"),
        (10, 90, 3, "carried"),
        (20, 45, 2, "filled"),
    ]
    assert world.status()["accounts"]["main"]["positions"][0]["stop_price"] == 40
    world.live([7])
    assert [fill[2:] for fill in world.fills()] == [(20, 44), (-20, 39)] and not world.causes()


@pytest.mark.parametrize(("lows", "sold"), [([94, 47], (4, -20, 47.5)), ([89, 47], (3, -10, 90))])
def test_a_stop_that_is_moved_after_the_open_keeps_its_old_level_for_that_day(tmp_path, lows, sold):
    (tmp_path / "mine.py").write_text(
        "from strategies import buy, move_stops, per_bar\n"
        "def mine(bars):\n"
        "    return per_bar(step, price=bars.traded.close)\n"
        "def step(bar, position, account):\n"
        "    if bar.price == 101:\n"
        "        return buy(shares=10, stop_loss_price=90.0)\n"
        "    if bar.price == 102:\n"
        "        return move_stops(stop_loss_price=95.0)\n"
    )
    closes = [100, 101, 102, 100, 50]
    bars = worked(A={"close": closes, "open": closes, "low": closes[:3] + lows, "split": [1, 1, 1, 1, 2]})
    world = World(tmp_path, bars, 'slippage_bps = 0\n[accounts.main]\nstrategy = "mine.py:mine"\n')
    world.live([0, 1])
    world.publish(2)
    world.after_open(3)
    assert world.wake() == {}
    world.live([3, 4])
    assert world.fills()[1:] == [(world.label(sold[0]), "A", *sold[1:])] and world.causes() == {"downtime"}


def test_it_goes_on_resting_while_the_daemon_is_down(tmp_path):
    world = bidding(tmp_path, [99, 99, 89, 89])
    world.live([1, 2, 6])
    assert world.fills() == [(world.label(5), "A", 10, 89)] and not world.causes()


def test_a_corrected_bar_undoes_its_fill_and_the_order_rests_on(tmp_path):
    world = bidding(tmp_path, [89, 99, 88, 88])
    world.live(range(1, 4))
    assert world.holdings() == {"A": 10}
    world.values[3, 0, :4] = 99
    world.live([4])
    assert world.holdings() == {} and world.status()["accounts"]["main"]["orders"][0]["good_for"] == 2
    world.live([5, 6])
    assert world.equity() == 100_000 and world.holdings() == {"A": 10} and world.causes() == {"revised data"}


def test_an_order_made_on_a_wrong_bar_is_taken_back(tmp_path):
    world = bidding(tmp_path, [89])
    world.live([1, 2])
    world.values[2, 0, :4] = 100
    world.evening(2)
    world.live([3])
    assert not world.fills() and world.causes() == {"revised data"}


def test_pause_takes_back_a_resting_order(tmp_path):
    world = bidding(tmp_path, [99, 89])
    world.live(range(1, 4))
    world.command("pause")
    world.wake()
    world.live([4])
    assert not world.fills() and world.causes() == {"commands"}


def test_stops_stay_through_a_pause_with_a_broken_strategy(tmp_path):
    world = bidding(tmp_path, [89, 89, 79])
    world.live(range(1, 4))
    (tmp_path / "mine.py").write_text(BIDDER.replace("return per_bar", "return 1 / 0 or per_bar"))
    world.command("pause")
    world.live([4, 5])
    assert [fill[2:] for fill in world.fills()] == [(10, 89), (-10, 79)]


def test_flatten_closes_one_symbol(tmp_path):
    world = bidding(tmp_path, [89, 91])
    world.live(range(1, 4))
    world.command("flatten", "A")
    world.wake()
    world.live([4])
    assert world.sql("SELECT shares, reason FROM fills")[1:] == [(-10, "flattened")] and world.causes() == {"commands"}


def test_getting_out_works_when_the_step_itself_fails(tmp_path):
    world = bidding(tmp_path, [89, 91, 91])
    (tmp_path / "mine.py").write_text(BIDDER + "    if bar.close == 91:\n        return buy(shares=-1)\n")
    assert "line 9" in "".join(world.live(range(1, 5)).values())
    world.command("flatten", "A")
    world.wake()
    world.live([5])
    assert world.holdings() == {}


def test_why_and_status_show_the_signals_and_the_orders_terms(tmp_path):
    world = bidding(tmp_path, [99])
    world.live([1, 2])
    said = " ".join(sinnbot("paper", "why", "A", "--db", world.log).out.split())
    assert "Fall 1 " in said and "Asked for buy 10 shares, limit 90, stop-loss 80, good for 4 bars" in said
    assert "limit 90, stop-loss 80" in sinnbot("paper", "status", "--db", world.log).out


def test_a_deposit_is_invested_and_a_withdrawal_sold_for_and_neither_is_profit(tmp_path):
    world = World(tmp_path, worked(A=[10, 10, 11, 11, 11, 11, 13.2]), f"slippage_bps = 0\ncash = 1000\n{HOLD}")
    world.live([0, 1])
    deposit(world, 550)
    world.wake()
    world.wake()
    assert world.status()["accounts"]["main"]["announced"] == 550
    world.live([2, 3])
    deposit(world, -330)
    world.wake()
    world.live([4, 5, 6])
    found = world.status()["accounts"]["main"]
    assert [fill[2] for fill in world.fills()] == [100, 50, -30] and world.causes() == {"commands"}
    assert (found["equity"], found["deposited"], found["profit"]) == (1584, 220, 364)
    assert found["total_return"] == pytest.approx(0.32)


def test_the_deposit_command_refuses_more_than_there_is(tmp_path):
    world = World(tmp_path, worked(A=[10, 10]), HOLD)
    world.live([0])
    assert "only 100,000.00" in sinnbot("paper", "deposit", "1e6", "--withdraw", "--db", world.log).err
    assert "a deposit of 500.00 for main" in sinnbot("paper", "deposit", "500", "--db", world.log).out


@pytest.mark.parametrize("ticks_between", [False, True])
def test_withdrawals_that_are_still_to_be_paid_count_against_the_next(tmp_path, ticks_between):
    world = World(tmp_path, worked(A=[10] * 4), f"cash = 991\nslippage_bps = 0\n{HOLD}")
    world.live([0, 1])
    deposit(world, -800)
    if ticks_between:
        world.wake()
    assert "only 191.00" in sinnbot("paper", "deposit", "800", "--withdraw", "--db", world.log).err
    deposit(world, 700)
    deposit(world, -800)
    world.live([1, 2, 3])
    assert world.equity() == 91


@pytest.mark.parametrize("config", [f'deposits = "saved.csv"\n{HOLD}', f'{HOLD}deposits = "saved.csv"\n'])
def test_a_running_daemon_books_a_deposit_that_is_added_to_the_file(tmp_path, config):
    (tmp_path / "saved.csv").write_text("date,amount\n2024-01-03,500\n")
    world = World(tmp_path, worked(A=[10] * 4), f"slippage_bps = 0\n{config}")
    with world.daemon():
        world.live([0, 1])
        (tmp_path / "saved.csv").write_text("date,amount\n2024-01-03,500\n2024-01-05,70\n")
        world.live([2, 3])
    assert world.equity() == 100_570 and not world.audit().faults


def test_a_file_of_deposits_among_the_prices_is_not_traded(tmp_path):
    world = World(tmp_path, worked(A=[10] * 4), f'slippage_bps = 0\ndeposits = "prices/paid.csv"\n{HOLD}')
    (world.prices / "paid.csv").write_text("date,amount\n2024-01-02,500\n2024-01-03,500\n")
    world.live(range(4))
    assert world.sql("SELECT DISTINCT symbol FROM bars") == [("A",)]


def test_a_table_of_deposits_is_found_beside_the_config(tmp_path):
    (tmp_path / "saved.csv").write_text("date,amount\n2024-01-04,500\n")
    world = World(tmp_path, worked(A=[10, 10, 10, 11]), f'deposits = "saved.csv"\n{HOLD}')
    world.live(range(4))
    expected = bot.backtest("hold", world.bars, deposits=pd.Series({"2024-01-04": 500}))
    assert world.equity() == expected.summary.final_equity and expected.deposited == 500 and not world.causes()


@pytest.mark.parametrize("gap", [1, 35])
def test_a_bid_rests_through_a_halt(tmp_path, gap):
    (tmp_path / "mine.py").write_text(BIDDER)
    bars = worked(A=[100, 100, 99, *[float("nan")] * gap, 89, 89], B=[1] * (gap + 5))
    world = World(tmp_path, bars, 'slippage_bps = 0\n[accounts.main]\nstrategy = "mine.py:bidder"\n')
    with world.daemon():
        world.live(range(1, len(bars)))
    assert world.fills() == [(world.label(3 + gap), "A", 10, 89)]
    assert world.causes() == set()


def test_a_bid_rests_on_when_its_bar_comes_late(tmp_path):
    (tmp_path / "mine.py").write_text(BIDDER)
    bars = worked(A=[100, 100, 99, 99, 89], B=[1] * 5)
    world = World(tmp_path, bars, 'slippage_bps = 0\n[accounts.main]\nstrategy = "mine.py:bidder"\n')
    world.live([1, 2])
    world.publish(3, without="A")
    world.after_close(3, minutes=300)
    world.wake()
    world.publish(3)
    world.after_close(3, minutes=360)
    world.wake()
    world.evening(4)
    assert world.fills() == [(world.label(4), "A", 10, 89)] and not world.audit().faults
