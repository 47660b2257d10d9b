"""Once the vendor's data is right again, so is the wealth."""

import contextlib

import numpy as np
import pytest

from bot.paper.feed import ingest
from data.history import CLOSE, DIVIDEND, LOW, OPEN, PRICES, SPLIT
from tests.bot.paper import unreliable
from tests.bot.paper.world import HOLD, World, lively, worked
from tests.commands import sinnbot

FREE = "slippage_bps = 0\n"
HALVED = {"close": [100] * 15 + [50] * 60, "split": [1] * 15 + [2] + [1] * 59}


def paper(world, *arguments):
    return sinnbot("paper", *arguments, "--config", world.config_file)


@pytest.mark.parametrize("seed", [*range(6), 189, 810])  # the last two mix errors with a real split
def test_an_unreliable_vendor_leaves_the_wealth_of_true_prices(tmp_path, seed):
    assert unreliable.heals(tmp_path, seed)["histories"] == 1


@pytest.mark.parametrize("adjusting", [set(), {"A"}], ids=["listed", "past adjusted"])
@pytest.mark.parametrize("delay", [1, 2, 25])
def test_a_late_split_is_doubted_and_then_booked_on_its_own_day(tmp_path, adjusting, delay):
    world = World(tmp_path, worked(A=HALVED), f"stop_loss = 0.1\n{FREE}{HOLD}")
    world.adjusting, world.values[15, 0, SPLIT] = adjusting, 1
    with world.daemon():
        world.live([13, 14])
        assert "symbol A" in world.live(range(15, 15 + min(delay, 2))) and not world.status()["healthy"]
        assert world.sql("SELECT * FROM order_status WHERE time >= ?", world.label(15)) == []
        world.live(range(17, 15 + delay))
        world.values[15, 0, SPLIT] = 2
        assert world.live([15 + delay, 16 + delay]) == {}
    assert world.equity() == 100_000 and world.holdings() == {"A": 2000} and not world.audit().faults
    assert world.sql("SELECT DISTINCT equity_cents FROM corrected_equity") == [(10_000_000,)]


@pytest.mark.parametrize("wrong", [1, 80])
def test_a_stop_at_a_false_open_is_undone_and_explained(tmp_path, wrong):
    world = World(tmp_path, worked(A=[100] * 6), f"stop_loss = 0.1\n{FREE}{HOLD}")
    world.values[3, 0, [OPEN, LOW]] = wrong
    world.live(range(4))
    before = world.sql("SELECT * FROM ledger")
    world.values[3, 0, PRICES] = 100
    assert world.live([4, 5]) == {} and world.equity() == 100_000 and world.holdings() == {"A": 1000}
    assert world.sql("SELECT * FROM ledger")[: len(before)] == before and not world.audit().faults
    if wrong == 80:  # an open of 1 is never traded on
        said = "from 80,000.00 to 100,000.00"
        assert world.titles("Correction") == ["Correction in main"] and said in world.audit().corrections[0]
        why = paper(world, "why", "A", world.label(3), "--json").json["accounts"]["main"]
        assert (why["bar"]["open"], why["corrected_bar"]["open"]) == (80, 100) and said in why["corrections"][0]
        assert "Corrected to" in paper(world, "why", "A", world.label(3)).out and "80,000" in paper(world, "audit").out


@pytest.mark.parametrize(
    ("field", "wrong", "right", "equity"),
    [(DIVIDEND, 50, 0.5, 100_500), (DIVIDEND, 5, 0.5, 100_500), (SPLIT, 2, 1, 100_000), (SPLIT, 1.05, 1, 100_000)],
)
def test_a_false_event_is_taken_back(tmp_path, field, wrong, right, equity):
    world = World(tmp_path, worked(A=[100] * 7), FREE + HOLD)
    world.values[3, 0, field] = wrong
    world.live(range(5))
    world.values[3, 0, field] = right
    assert world.live([5, 6]) == {} and world.equity() == equity and not world.audit().faults


@pytest.mark.parametrize(("first_on", "then_on"), [(None, 2), (3, 4), (3, 2)])
def test_a_dividend_is_paid_once_wherever_the_vendor_puts_it(tmp_path, first_on, then_on):
    world = World(tmp_path, worked(A=[100] * 7), FREE + HOLD)
    for day, rows in (first_on, range(4)), (then_on, range(4, 7)):
        world.values[:, 0, DIVIDEND] = 0.5 * (np.arange(7) == day)
        world.live(rows)
    assert world.equity() == 100_500 and not world.audit().faults


def test_adjusted_prices_that_allow_for_a_dividend_late_pay_it_once(tmp_path):
    world = World(tmp_path, worked(A=[100] * 16 + [99] * 5), FREE + HOLD)
    world.live([14, 15, 16, 17])
    world.values[:16, 0, PRICES] = 99
    world.live([18, 19, 20])
    assert world.equity() == 100_000 and len(world.sql("SELECT * FROM editions")) == 1


def test_adjusted_prices_in_whole_cents_need_no_corrections(tmp_path):
    world = World(tmp_path, lively(2, 40, symbols=1), FREE + HOLD)
    true, growth = world.values.copy(), np.cumprod(np.where(np.arange(40) % 9 == 0, 1.007, 1))
    with world.daemon():
        for row in range(20, 40):
            world.values[:, 0, PRICES] = (true[:, 0, PRICES] * (growth / growth[row])[:, None]).round(2)
            assert world.evening(row) == {}
    assert world.sql("SELECT * FROM editions") == []
    assert len(world.sql("SELECT * FROM ledger WHERE kind = 'dividend'")) == 2


def test_a_long_history_that_is_adjusted_and_rounded_again_needs_no_correction(tmp_path):
    world = World(tmp_path, lively(1, 390, symbols=1), FREE + HOLD)
    true = world.values.copy()
    true[:, 0, PRICES] *= np.geomspace(0.02, 1, 390)[:, None]
    growth = np.cumprod(np.where(np.arange(390) % 64 == 0, 1.007, 1))
    for row in range(381, 388):
        world.values[:, 0, PRICES] = (true[:, 0, PRICES] * (growth / growth[row])[:, None]).round(2)
        assert world.evening(row) == {}
    assert world.sql("SELECT * FROM editions") == [] and world.sql("SELECT * FROM ledger WHERE kind = 'dividend'")


def test_a_half_written_line_is_corrected_and_decided_on_again(tmp_path):
    world = World(tmp_path, worked(A=[120, 122.96, 123]), FREE + HOLD)
    world.values[1, 0, PRICES] = 122
    world.evening(1)
    world.values[1, 0, PRICES] = 122.96
    world.evening(1)
    assert world.sql("SELECT price, status FROM order_status ORDER BY decision_id") == [
        (122, "withdrawn"),
        (122.96, "recorded"),
    ]
    assert world.sql("SELECT close FROM bars") == [(122,)] and not world.audit().faults


def test_strategies_see_the_corrected_bars(tmp_path):
    world = World(tmp_path, worked(A=np.linspace(100, 110, 20)), '[accounts.main]\nstrategy = "crossover"\n')
    world.configure(world.config_file.read_text() + "set = { fast = 3, slow = 8 }\n")
    world.values[12, 0, PRICES] *= 0.8
    world.live(range(10, 13))
    world.values[12, 0, PRICES] /= 0.8
    world.evening(13)
    assert world.sql("SELECT target FROM targets ORDER BY decision_id") == [(1,), (1,), (0,), (1,)]


@pytest.mark.parametrize("adjusting", [set(), {"A"}], ids=["as traded", "adjusted"])
def test_a_short_file_that_hides_a_split_waits_for_the_user_to_state_it(tmp_path, adjusting):
    world = World(tmp_path, worked(A=HALVED, B=[10] * 75), FREE + HOLD)
    world.adjusting = adjusting
    world.live([10, 11])
    world.publish(22, window=5)
    world.after_close(22)
    assert "--split" in world.wake()["symbol A"] and world.equity() == 100_000
    world.state("split", "A", value=2, date=world.label(15))
    assert world.wake() == {} and world.holdings()["A"] == 1000
    assert world.live([23, 24]) == {} and world.equity() == 100_000 and not world.audit().faults
    assert world.holdings()["A"] == 1000


@pytest.mark.parametrize("symbols", [1, 2, 3])
@pytest.mark.parametrize("days", [365, 9])
def test_a_wrong_date_holds_up_no_later_bar(tmp_path, symbols, days):
    world = World(tmp_path, lively(1, 25, symbols), HOLD)
    for row in range(10, 25):
        world.publish(row)
        if row == 13:
            wrong = str(world.bars.times[row].date() + np.timedelta64(days, "D").item())
            world.write("S0", (world.prices / "S0.csv").read_text().replace(world.label(row), wrong))
        problems = world.wake()
    found = world.audit()
    assert problems == {} and not found.faults and found.equity == found.backtest_equity
    assert world.sql("SELECT time FROM corrected_equity ORDER BY 1") == [(world.label(row),) for row in range(10, 25)]


def test_another_symbols_file_is_not_taken(tmp_path):
    world = World(tmp_path, lively(1, 25), HOLD)
    world.live([20, 21])
    world.publish(22)
    world.write("S0", (world.prices / "S1.csv").read_text())
    world.after_close(22)
    assert "another symbol" in world.wake()["symbol S0"] and world.sql("SELECT * FROM editions") == []
    assert world.evening(23) == {} and world.audit().first_difference is None


def test_the_right_file_is_taken_again_after_a_wrong_one_that_was_too_short_to_tell(tmp_path):
    world = World(tmp_path, lively(1, 15), HOLD)
    world.live([7, 8])
    world.publish(9)
    world.write("S0", (world.prices / "S1.csv").read_text())
    world.after_close(9)
    world.wake()
    world.publish(12)
    world.write("S0", (world.prices / "S1.csv").read_text())
    world.after_close(12)
    world.wake()
    assert world.live([13, 14]) == {} and world.audit().first_difference is None


@pytest.mark.parametrize("is_daemon", [True, False])
@pytest.mark.parametrize("adjusting", [set(), {"A"}], ids=["listed", "past adjusted"])
@pytest.mark.parametrize(("row", "field", "wrong"), [(15, SPLIT, 1), (18, OPEN, 40)], ids=["split", "open"])
def test_an_error_is_mended_however_old_it_is(tmp_path, is_daemon, adjusting, row, field, wrong):
    world = World(tmp_path, worked(A=HALVED), f"live = false\n{'stop_loss = 0.1' * (field == OPEN)}\n{FREE}{HOLD}")
    world.adjusting = adjusting
    right = world.values.copy()
    world.values[row, 0, field] = wrong
    world.values[row, 0, LOW] = world.values[row, 0, PRICES].min()
    with world.daemon() if is_daemon else contextlib.nullcontext():
        world.live([13, 14, 69, 70])
        assert world.equity() < 81_000
        world.values = right
        assert world.evening(71) == {} and world.equity() == 100_000 and not world.audit().faults


def test_an_old_dividend_follows_the_source_each_time_that_it_changes(tmp_path):
    world = World(tmp_path, worked(A=[100] * 105), f"live = false\n{FREE}{HOLD}")
    world.live([0, 1])
    for row, dividend in enumerate([4, 0, 4, 0], 100):
        world.values[3, 0, DIVIDEND] = dividend
        assert world.evening(row) == {} and world.equity() == 100_000 + 1000 * dividend


def test_old_differences_that_need_no_correction_are_merged_only_once(tmp_path, monkeypatch):
    world = World(tmp_path, worked(A=HALVED), f"live = false\n{FREE}{HOLD}")
    world.values[15, 0, SPLIT] = 1
    world.live([13, 14, 15])
    world.state("split", "A", value=2, date=world.label(15))
    world.live([15, 70])
    lengths, restated = [], ingest.restated
    monkeypatch.setattr(
        ingest, "restated", lambda held, *rest, **more: lengths.append(len(held)) or restated(held, *rest, **more)
    )
    world.live([71, 72, 73, 74])
    assert lengths == [66, 40, 40, 40] and world.equity() == 100_000


def test_a_stated_event_stands_against_the_source_and_is_not_doubled_by_it(tmp_path):
    world = World(tmp_path, worked(A=HALVED), f"live = false\n{FREE}{HOLD}")
    world.values[15, 0, SPLIT] = 1
    world.live(range(13, 18))
    assert paper(world, "correct", "--symbol", "a", "--split", "2", "--date", world.label(15)).code == 0
    assert paper(world, "correct", "--symbol", "A", "--dividend", "0.25", "--date", world.label(17)).code == 0
    assert world.evening(18) == {} and world.equity() == 100_500
    world.values[15, 0, SPLIT] = 2
    assert world.live([19, 20]) == {} and world.equity() == 100_500


def test_a_real_crash_trades_again_once_the_user_vouches_for_it(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 40, 40]), FREE + HOLD)
    assert "symbol A" in world.live(range(3))
    world.state("source", "A")
    assert world.wake() == world.evening(3) == {} and world.equity() == 40_000


@pytest.mark.parametrize("row", [3, 40], ids=["at once", "after it was cashed out"])
def test_a_buyout_pays_its_price_and_the_rest_is_invested(tmp_path, row):
    world = World(tmp_path, worked(A=[100] * 45, B=[50] * 45), FREE + HOLD)
    world.live([0, 1])
    (world.prices / "B.csv").unlink()
    world.evening(row, without=["B"])
    world.state("buyout", "B", value=60)
    world.wake()
    assert world.evening(row + 1, without=["B"]) == {} and world.equity() == 110_000 and not world.audit().faults
    assert world.holdings().keys() == {"A"} and (row == 40 or world.holdings() == {"A": 1100})


def test_a_renamed_holding_moves_without_a_trade(tmp_path):
    world = World(tmp_path, worked(A=[100] * 6, NEW=[50, 50, 50, 55, 55, 55], OLD=[50] * 6), FREE + HOLD)
    for row in 0, 1, 2:
        world.evening(row, without=["NEW"])
    world.state("rename", "OLD", new_symbol="new")
    assert "Add that to `sources`" in world.wake()["symbol OLD"]
    (world.prices / "OLD.csv").unlink()
    for row in 3, 4, 5:
        assert world.evening(row, without=["OLD"]) == {}
    assert world.holdings() == {"A": 500, "NEW": 1000} and len(world.fills()) == 2 and not world.audit().faults


def test_the_new_bars_of_a_renamed_symbol_are_no_corrections_of_its_old_name(tmp_path):
    world = World(tmp_path, lively(1, 20, symbols=1), HOLD)
    world.live([13, 14])
    world.state("rename", "S0", new_symbol="NEW")
    for row in range(14, 20):
        world.publish(row)
        (world.prices / "S0.csv").replace(world.prices / "NEW.csv")
        world.after_close(row)
        assert world.wake() == {}
    assert world.sql("SELECT * FROM revisions") == [] and world.holdings().keys() == {"NEW"}


@pytest.mark.parametrize(
    "flags",
    [
        "--split 2",
        "--symbol A --split 2",
        "--symbol A --split 0 --date 2024-01-03",
        "--symbol A --dividend nan --date 2024-01-03",
        "--symbol A --dividend 1 --date 2999-01-01",
        "--symbol A --buyout -1",
        "--symbol A --rename a",
        "--symbol A --split 2 --buyout 3",
        "--symbol Z",
    ],
)
def test_a_statement_that_makes_no_sense_is_refused(tmp_path, flags):
    world = World(tmp_path, worked(A=[100]), HOLD)
    world.evening(0)
    assert paper(world, "correct", *flags.split()).code == 2 and world.sql("SELECT * FROM statements") == []


def test_a_correction_starts_from_a_recent_snapshot(tmp_path):
    world = World(tmp_path, lively(1, 50), HOLD)
    with world.daemon():
        world.live([0, 1, 44])
        world.values[43, 0, CLOSE] = world.values[43, 0, OPEN]
        world.live([45, 46])
    assert world.sql("SELECT start FROM corrections") == [(world.label(40),)] and not world.audit().faults


def test_an_outside_brokers_fills_are_kept(tmp_path, alpaca):
    world = World(tmp_path, worked(A=[100] * 5), f"{HOLD}shares = 10\n", alpaca)
    world.evening(0)
    world.live([1, 2])
    world.values[1, 0, [OPEN, LOW]], world.values[2, 0, DIVIDEND] = 90, 1
    assert world.live([3, 4]) == {} and world.equity() == 100_010 and not world.audit().faults


@pytest.mark.parametrize("changed_on", [3, 4, 5])
def test_a_dividend_that_was_held_inside_adjusted_prices_is_not_paid_again(tmp_path, changed_on):
    """The first release stored adjusted prices, and the same file now gives traded ones with their dividends."""
    closes = np.array([100, 101, 102, 99, 100, 101, 102, 103.0])
    adjusted = closes * np.where(np.arange(8) < 3, 99 / 102, 1)
    world = World(tmp_path, worked(A=closes), f'prices = "adjusted"\nslippage_bps = 0\n{HOLD}')
    for row in range(3, 8):
        lines = (f"{world.label(i)},{closes[i]},{closes[i]},{adjusted[i]}\n" for i in range(row + 1))
        world.write("A", "date,open,close,adj close\n" + "".join(lines))
        world.after_close(row)
        assert not world.wake()
        if row == changed_on:
            world.configure(f"slippage_bps = 0\n{HOLD}")
    assert world.equity() == pytest.approx(103_000) and not world.audit().faults
