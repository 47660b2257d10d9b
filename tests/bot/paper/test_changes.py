"""Changing one's mind while the daemon runs: symbols, members, accounts, the config and commands."""

import contextlib
import json
import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from bot.paper.config.reading import read_config
from strategies import loading
from tests.bot.paper.world import HOLD, RISE_FALL, World, lively, worked
from tests.commands import sinnbot
from tests.markets import rough_market, write_files

FREE = "slippage_bps = 0\n"


def sources(symbols):
    return f"sources = {json.dumps([f'prices/{symbol}.csv' for symbol in symbols])}\n"


def why(world, symbol):
    return " ".join(sinnbot("paper", "why", symbol, "--db", world.log).out.split())


@pytest.mark.parametrize("after", ["FGHIJ", "ABC", "ABCDEFG"])
def test_new_sources_are_traded_to_at_the_next_open_at_current_prices(tmp_path, after):
    world = World(tmp_path, worked(**{name: [100, 100, 100, 110, 110] for name in "ABCDEFGHIJ"}), HOLD)
    world.configure(sources("ABCDE") + FREE + HOLD)
    world.publish(0)
    with world.daemon():
        world.live(range(3))
        world.configure(sources(after) + FREE + HOLD)
        assert world.wake() == world.live([3]) == {}
        assert world.holdings() == pytest.approx(dict.fromkeys(after, 1000 / len(after)))
        assert world.live([4]) == {} and world.equity() == pytest.approx(110_000, abs=0.05)
    assert world.titles("New settings") == ["New settings in main"] and not world.audit().faults


def test_a_deleted_file_is_an_outage_that_names_the_way_out(tmp_path):
    world = World(tmp_path, worked(A=[100] * 5, B=[50, 50, 50, 60, 60]), FREE + HOLD)
    world.live([0, 1])
    (world.prices / "B.csv").unlink()
    world.command("flatten")
    world.wake()
    assert "paper correct" in world.evening(2, without=["B"])["symbol B"] and world.holdings() == {"B": 1000}
    world.live([3, 4])
    assert world.holdings() == {} and not world.audit().faults


def test_members_are_kept_as_they_were_decided(tmp_path):
    members = tmp_path / "members.csv"
    members.write_text("symbol,start,end\nS0,2000-01-01,\nS1,2000-01-01,2024-01-10\nS2,2024-01-10,\n")
    world = World(tmp_path, lively(1, 12), f'members = "members.csv"\n{HOLD.replace("hold", "equal-weight")}')
    with world.daemon():
        world.live(range(3, 9))
        assert world.holdings().keys() == {"S0", "S2"} and world.audit().first_difference is None
        members.write_text("symbol,start,end\nS1,2000-01-01,\n")
        world.live([9, 10])
    assert world.holdings().keys() == {"S1"} and world.causes() == set()


def test_a_replay_with_members_equals_the_backtest(tmp_path):
    (tmp_path / "in.csv").write_text("symbol,start,end\nS0,2000-01-01,2024-03-01\nS1,2024-02-01,\nS2,2000-01-01,\n")
    flags = ["equal-weight", write_files(rough_market(4, rows=80), tmp_path / "p"), "--members", tmp_path / "in.csv"]
    replayed = sinnbot("paper", "replay", *flags, "--json", "--db", tmp_path / "r.db").json
    assert replayed.items() <= sinnbot("backtest", *flags, "--json").json.items() and len(replayed["fills"]) > 3
    assert sinnbot("paper", "audit", "--db", tmp_path / "r.db").code == 0


@pytest.mark.parametrize(
    ("words", "state", "held"),
    [
        ("flatten pause", "paused", False),
        ("pause flatten", "flattened", False),
        ("flatten resume", "trading", True),
        ("flatten resume pause", "paused", True),
        ("flatten pause resume", "flattened", False),
        ("pause flatten resume", "flattened", False),
        ("pause flatten resume resume", "trading", True),
    ],
)
@pytest.mark.parametrize("ticks_between", [False, True])
def test_commands_apply_in_the_order_given(tmp_path, words, state, held, ticks_between):
    world = World(tmp_path, worked(A=[100] * 4), HOLD)
    world.live([0, 1])
    for word in words.split():
        world.command(word)
        if ticks_between:
            world.wake()
    world.wake()
    world.live([2, 3])
    assert (world.status()["accounts"]["main"]["state"], bool(world.holdings())) == (state, held)
    assert not world.audit().faults


def test_one_symbol_is_flattened_even_in_a_pause_and_stays_out_until_resumed(tmp_path):
    world = World(tmp_path, worked(A=[100] * 6, B=[50] * 6), FREE + HOLD)
    world.live([0, 1])
    world.command("pause")
    assert sinnbot("paper", "flatten", "--symbol", "b", "--db", world.log).code == 0
    world.live([1, 2, 3])
    assert world.holdings() == {"A": 500} and "flattened" in why(world, "B") and "main: flatten B" in str(world.alerts)
    assert "until `resume --symbol B`" in " ".join(sinnbot("paper", "resume", "--db", world.log).out.split())
    world.live([3, 4])
    assert world.holdings() == {"A": 500}
    assert "until `resume --symbol B`" in " ".join(sinnbot("paper", "status", "--db", world.log).out.split())
    assert "still" not in sinnbot("paper", "resume", "--symbol", "B", "--db", world.log).out
    world.live([4, 5])
    assert world.holdings() == {"A": 500, "B": 1000} and not world.audit().faults


def test_a_flattened_symbol_that_is_renamed_stays_out_under_its_new_name_alone(tmp_path):
    world = World(tmp_path, worked(A=[100] * 5, NEW=[50] * 5, OLD=[50] * 5), FREE + HOLD)
    for row in 0, 1:
        world.evening(row, without=["NEW"])
    world.command("flatten", "OLD")
    world.state("rename", "OLD", new_symbol="NEW")
    world.live([1, 2, 3])
    assert world.holdings() == {"A": 500} and world.status()["accounts"]["main"]["kept_out"] == ["NEW"]
    assert "still" not in sinnbot("paper", "resume", "--symbol", "NEW", "--db", world.log).out
    world.live([3, 4])
    assert world.holdings() == {"A": 500, "NEW": 1000} and not world.audit().faults


def test_a_command_that_waits_for_the_next_evening_is_not_blamed_on_the_data(tmp_path):
    world = World(tmp_path, worked(A=[100] * 5), FREE + HOLD)
    world.live([0, 1])
    world.command("flatten", "A")
    world.command("pause")
    world.live([2, 3])
    world.command("resume")
    world.command("resume", "A")
    world.evening(4)
    assert world.causes() == {"commands"}


def test_a_resume_that_lifts_a_pause_leaves_a_drawdown_halt(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 85, 85, 85]), "halt_drawdown = 0.1\n" + HOLD)
    world.live(range(3))
    world.command("pause")
    assert "main is still halted" in " ".join(sinnbot("paper", "resume", "--db", world.log).out.split())
    world.live([2, 3, 4])
    assert world.holdings() == {} and not world.audit().faults


def test_a_resume_from_an_earlier_release_has_lifted_everything(tmp_path):
    world = World(tmp_path, worked(A=[100] * 4, B=[50] * 4), FREE + HOLD)
    world.live([0, 1])
    with contextlib.closing(sqlite3.connect(world.log)) as log, log:  # These are the rows that 2.0.0 wrote.
        rows = ("flatten", "B"), ("pause", None), ("resume", None)
        log.executemany("INSERT INTO commands (account, command, symbol, at) VALUES ('main', ?, ?, '2024')", rows)
    world.wake()
    world.command("flatten", "A")
    world.command("resume")
    world.live([2, 3])
    assert world.holdings() == {"B": 1000} and not world.audit().faults


@pytest.mark.parametrize("is_daemon", [True, False])
@pytest.mark.parametrize("weight", [-1, 0.3])
def test_a_new_strategy_is_traded_to_at_the_next_open(tmp_path, is_daemon, weight):
    (tmp_path / "mine.py").write_text(f"def steady(bars):\n    return bars.close * 0 + {weight}\n")
    world = World(tmp_path, worked(A=[100] * 4), f"short = true\n{FREE}{HOLD.replace('hold', 'mine.py:steady')}")
    with world.daemon() if is_daemon else contextlib.nullcontext():
        world.live([0, 1])
        world.configure(f"short = true\n{FREE}{HOLD}")
        assert world.wake() == world.evening(2) == {} and world.holdings() == {"A": 1000}
        assert world.audit().causes["changed settings"].endswith(" to unset.")
        world.evening(3)
    assert world.holdings() == {"A": 1000} and not world.audit().faults


def test_a_new_strategy_trades_back_to_targets_that_the_old_one_had_too(tmp_path):
    world = World(tmp_path, worked(A=[100, 100, 120, 120], B=[100, 100, 80, 80]), FREE + HOLD)
    world.live(range(3))
    world.configure(FREE + HOLD.replace("hold", "equal-weight"))
    world.live([2, 3])
    assert world.holdings() == pytest.approx({"A": 50_000 / 120, "B": 50_000 / 80})


def test_an_account_taken_out_of_the_config_is_stopped_and_catches_up_if_put_back(tmp_path):
    both = f'live = false\npage = "page.html"\n{HOLD}{RISE_FALL.replace("main", "other")}'
    world = World(tmp_path, lively(1, 8), both)
    with world.daemon():
        world.live([2, 3])
        world.configure(both.partition("[accounts.other]")[0])
        world.live([4, 5])
    other = world.status()["accounts"]["other"]
    assert (other["state"], other["stopped"][:10], other["time"]) == ("stopped", world.label(4), world.label(3))
    assert "other was stopped on" in sinnbot("paper", "once", "--config", world.config_file).out
    assert f"stopped on {world.label(4)}" in (tmp_path / "page.html").read_text()
    world.configure(both)
    world.live([6])
    assert world.status()["accounts"]["other"]["state"] == "trading" and not world.audit("other").faults


@pytest.mark.parametrize("mistake", ["csah = 1\n", "cash = 5\n", 'sources = ["gone"]\n', "= ="])
def test_an_edit_applies_from_the_next_bar_and_a_bad_one_leaves_the_old_config(tmp_path, mistake):
    world = World(tmp_path, worked(A=[100] * 6), FREE + HOLD)
    with world.daemon():
        world.evening(0)
        world.configure(mistake + FREE + HOLD)
        assert list(world.live([1, 2])) == ["config"] and world.titles("Problem") == ["Problem"]
        assert world.holdings() == {"A": 1000} and not world.status()["healthy"]
        world.configure(f"{FREE}{HOLD}[accounts.new]\nstrategy = 'hold'\ncash = 500\n")
        assert world.live([3, 4]) == {} and world.equity("new") == 500 and world.holdings()


@pytest.mark.parametrize("is_daemon", [True, False])
def test_an_edit_of_a_module_that_a_strategy_imports_is_announced_and_applied(tmp_path, is_daemon):
    world = World(tmp_path, worked(A=[100] * 4), FREE + HOLD.replace("hold", "s.py:mine"))
    (tmp_path / "s.py").write_text("import sizes\ndef mine(bars):\n    return bars.close * 0 + sizes.W\n")
    (tmp_path / "sizes.py").write_text("W = 0.1")
    with world.daemon() if is_daemon else contextlib.nullcontext():
        world.live([0, 1])
        (tmp_path / "sizes.py").write_text("W = 0.25")
        assert world.wake() == {} and world.titles("New") == ["New settings in main"]
        world.live([2, 3])
    assert world.holdings() == {"A": 250} and world.causes() == {"changed settings"}


def test_a_daemon_starts_without_an_account_that_it_must_refuse(tmp_path):
    world = World(tmp_path, worked(A=[100] * 3), f"{HOLD}{HOLD.replace('main', 'other')}")
    world.evening(0)
    world.configure(f'{HOLD}{HOLD.replace("main", "other")}broker = "alpaca"\n')
    with world.daemon():
        assert "new name" in world.evening(1)["account other"] and len(world.fills()) == 1


def test_the_alpaca_account_that_init_suggests_can_be_added_later(tmp_path):
    sinnbot("paper", "init", "--config", path := tmp_path / "sinnbot.toml")
    text, _, hint = path.read_text().partition("# [accounts.alpaca]")
    path.write_text(f"{text}[accounts.alpaca]{hint.replace('# ', '')}")
    brokers = {name: account.broker for name, account in read_config(path).accounts.items()}
    assert brokers == {"neural": "built-in", "rise-fall": "built-in", "hold": "built-in", "alpaca": "alpaca"}


def test_a_built_in_strategy_that_a_release_changes_is_no_fault(tmp_path, monkeypatch):
    world = World(tmp_path, lively(1, 8), HOLD)
    world.live([1, 2, 3])
    changed = replace(loading.find("hold"), function=lambda bars: np.full(bars.close.shape, 0.1), buy_once=False)
    monkeypatch.setattr(loading, "_built_in", lambda name: changed)
    assert world.audit().faults
    for module in "settings", "trader", "audit.checks", "audit.causes":
        monkeypatch.setattr(f"bot.paper.{module}.VERSION", "99.0")
    assert "upgrade" in world.causes()
    world.live([4, 5])
    assert "upgrade" in world.causes()


def test_why_tells_of_a_holding_left_short_by_a_cut_buy(tmp_path):
    world = World(tmp_path, worked(A=[100, 130, 130], B=[100, 130, 130]), FREE + HOLD.replace("hold", "equal-weight"))
    world.live(range(3))
    assert "50.00% of equity" in why(world, "A") and "the last buy was cut" in why(world, "A")


def test_a_buy_that_no_cash_could_pay_for_is_not_ordered(tmp_path):
    (tmp_path / "mine.py").write_text("def late(bars):\n    return (bars.close > 0) * 0.5 * (bars.close != 7)\n")
    bars = worked(A=[100, 200, 200, 200], B=[7, 7, 8, 8])
    world = World(tmp_path, bars, f'{FREE}[accounts.main]\nstrategy = "mine.py:late"\n')
    world.live(range(4))
    assert len(world.sql("SELECT * FROM orders")) == 1 and "none: not enough cash" in why(world, "B")
