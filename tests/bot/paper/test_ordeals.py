"""The quick, seeded form of the proofs."""

import pytest

from tests.bot.paper import ordeals
from tests.bot.paper.world import World, lively

BROKERS = ["built-in", "alpaca"]


@pytest.mark.parametrize("broker", BROKERS)
def test_a_failure_at_any_commit_leaves_the_books_of_an_undisturbed_run(tmp_path, broker):
    assert ordeals.fail_each_commit(tmp_path, broker, days=2, every=4) > 5


def test_losing_any_call_to_alpaca_neither_loses_nor_doubles_an_order(tmp_path):
    assert ordeals.fail_each_call(tmp_path, days=2, every=3) > 5


@pytest.mark.parametrize("broker", BROKERS)
def test_sigkill_at_random_moments(tmp_path, broker):
    assert ordeals.kill_at_random(tmp_path, broker, kills=10, days=5)["runs"]


def test_priced_orders_and_stops_at_alpaca_outlive_failed_commits_and_lost_calls(tmp_path):
    assert ordeals.fail_each_commit(tmp_path / "commits", ordeals.PER_BAR, days=3, every=41) > 3
    assert ordeals.fail_each_call(tmp_path / "calls", days=3, every=41, broker=ordeals.PER_BAR) > 3


def test_months_of_trouble_leave_sound_books_and_every_cause_is_named(tmp_path):
    world, counts = ordeals.run_for_years(tmp_path, days=50, trouble=0.07)
    assert len(counts) == 8 and all(counts.values())
    assert world.causes() == {"downtime", "revised data", "stale or suspect data"}
    assert not world.audit("hold").faults


def test_the_work_of_an_evening_does_not_grow_with_the_log(tmp_path):
    """Counted in SQLite's own instructions, which a scan of any growing table would add to."""
    world, steps = World(tmp_path, lively(6, 70, symbols=3)), []
    with world.daemon() as service:
        service.journal.database.driver.set_progress_handler(lambda: steps.__setitem__(-1, steps[-1] + 1), 1)
        for row in range(10, 70):
            steps.append(0)
            world.evening(row)
        steps.append(0)
    assert sum(steps[45:60]) < 1.15 * sum(steps[5:20])
