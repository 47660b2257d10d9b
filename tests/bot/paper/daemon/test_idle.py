"""A tick with nothing to do reads no prices, and misses nothing by that."""

import os
from datetime import timedelta

import pytest

from bot.cli.paper.run import write_page
from bot.paper.feed import fetcher
from tests.bot.paper.world import HOLD, World, lively, worked


@pytest.fixture
def loads(monkeypatch):
    """The sources of each reading of prices."""
    made, load = [], fetcher.load_histories

    def counted(*sources, **options):
        made.append(sources)
        return load(*sources, **options)

    monkeypatch.setattr(fetcher, "load_histories", counted)
    return made


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, lively(1, 30), HOLD)
    assert world.live(range(20, 23)) == {}
    return world


def test_a_new_process_reads_nothing_until_the_next_bar_is_due(world, loads):
    before = world.status()
    world.after_close(23, minutes=14)
    assert world.wake() == {} and not loads
    assert world.status() == before | {"last_run": "2024-02-05T21:14:00Z"}
    world.after_close(23, minutes=16)
    assert world.wake() == {} and len(loads) == 1


def test_a_missing_bar_becomes_a_problem_when_patience_runs_out_and_stays_one(world, loads):
    for minutes, problems in (20, set()), (50, set()), (61, {"feed"}), (200, {"feed"}):
        world.after_close(23, minutes)
        assert set(world.wake()) == problems
    assert len(loads) == 2 and world.titles("Problem") == ["Problem"]


def test_a_correction_is_noticed_though_the_file_keeps_its_size_and_its_date(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 110]), f"slippage_bps = 0\n{HOLD}")
    world.live(range(3)), world.wake()
    path = world.prices / "A.csv"
    before = path.stat()
    path.write_text(path.read_text().replace("110.0", "111.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert world.wake() == {} and world.equity() == 111_000


def test_a_command_a_new_file_and_a_new_rule_are_each_acted_on(world):
    world.command("flatten")
    assert world.wake() == {} and len(world.status()["accounts"]["main"]["orders"]) == 3
    world.write("NEW", (world.prices / "S0.csv").read_text())
    assert world.wake() == {} and ("NEW",) in world.sql("SELECT symbol FROM symbols")
    world.configure(f"fee_bps = 1\n{HOLD}")
    assert world.wake() == {} and "fee_bps from" in world.alerts[-1][1]


def test_a_bar_that_was_written_early_is_taken_when_it_is_finished(tmp_path):
    world = World(tmp_path, lively(1, 30), f"live = false\n{HOLD}")
    world.publish(21)
    for row in 20, 21:
        world.after_close(row)
        assert world.wake() == {} and world.status()["accounts"]["main"]["time"] == world.label(row)


def test_the_page_is_written_again_only_if_it_is_gone(world):
    world.configure(f'page = "status.html"\n{HOLD}')
    page, written = world.folder / "status.html", []
    for step in range(3):
        if step == 2:
            page.unlink()
        world.clock.time += timedelta(minutes=1)
        with world.serving(write_page=write_page) as service:
            service.wake()
        written.append(page.read_text())
    assert written[0] == written[1] != written[2]
