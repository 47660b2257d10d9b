"""The trade log as a file: what it refuses, how it is upgraded, and that its documented SQL runs."""

import contextlib
import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from bot.paper.store import migrations, tables
from bot.paper.store.database import Database
from bot.paper.store.journal import Journal
from sinnbot_runtime.errors import InputError
from tests.bot.paper.world import RISE_FALL, World, lively
from tests.commands import sinnbot

FIRST_FORMAT = Path(__file__).with_name("format-0001.db")
MANUAL = (Path(__file__).parents[4] / "docs/trade-log.md").read_text()
NEXT = """
from alembic import op
revision, down_revision = "9999", "{}"
def upgrade():
    op.execute("ALTER TABLE ledger ADD COLUMN note TEXT")
    op.execute("{}")
"""


def first_formats_world(folder):
    """The fixture is this world's log after the evenings of rows 10 to 19."""
    return World(folder, lively(8, 25, splits=0.03, dividends=0.2), RISE_FALL)


@pytest.fixture
def world(tmp_path):
    world = first_formats_world(tmp_path)
    shutil.copy(FIRST_FORMAT, world.log)
    return world


@pytest.fixture
def next_format(tmp_path, monkeypatch):
    def add(statement):
        folder = shutil.copytree(migrations.FOLDER, tmp_path / "migrations")
        (folder / "versions/9999_next.py").write_text(NEXT.format(migrations.formats()[-1], statement))
        monkeypatch.setattr(migrations, "FOLDER", folder)

    return add


def change(path, script):
    with contextlib.closing(sqlite3.connect(path)) as log:
        log.executescript(script)


def test_a_log_in_the_first_format_opens_and_trades_on(world, tmp_path):
    before = len(world.fills())
    assert world.live(range(20, 25)) == {} and 0 < before < len(world.fills())
    assert world.causes() == set()
    with Journal.owning(tmp_path / "fresh.db") as fresh:
        assert fresh.database.driver.execute("SELECT name, sql FROM sqlite_schema").fetchall() == world.sql(
            "SELECT name, sql FROM sqlite_schema"
        )


def test_the_declared_tables_are_those_of_a_migrated_log(world):
    with Journal.owning(world.log):
        pass
    stored = {name for (name,) in world.sql("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')")}
    assert stored ^ tables.metadata.tables.keys() == {"sqlite_master", "holdings"}
    for name in stored - {"holdings"}:
        columns = dict(world.sql("SELECT name, type FROM pragma_table_info(?)", name))
        table = tables.metadata.tables[name]
        assert {column.name for column in table.c} == columns.keys(), name
        assert all(columns[column.name] == "TEXT" for column in table.c if isinstance(column.type, tables.Encoded))


def test_an_older_format_is_read_as_it_stands_and_upgraded_by_a_command(world):
    for command in ["status"], ["trades"], ["why", "S0"], ["audit"], ["backup"]:
        ran = sinnbot("paper", *command, "--db", world.log)
        assert ran.out and not ran.err.startswith("Error"), command
    assert world.log.read_bytes() == FIRST_FORMAT.read_bytes()
    assert sinnbot("paper", "flatten", "--db", world.log).code == 0
    assert world.holdings() and world.live([19, 20]) == {} and not world.holdings()


def test_an_upgrade_backs_up_first(world, next_format):
    next_format("SELECT 1")
    fills = world.fills()
    with Journal.owning(world.log) as journal:
        pragmas = journal.database.driver.execute("SELECT * FROM pragma_foreign_keys, pragma_synchronous")
        assert pragmas.fetchall() == [(1, 3)]
    assert world.sql("SELECT DISTINCT note FROM ledger") == [(None,)]
    world.log = world.log.with_name("sinnbot-format-0001.db")
    assert world.sql("SELECT * FROM alembic_version") == [("0001",)] and world.fills() == fills


def test_a_kill_during_the_upgrades_backup_leaves_no_file_after_the_next_start(world):
    if not (child := os.fork()):
        try:
            Database.refuse_damage = lambda database, check: check == "integrity_check" and os._exit(7)
            world.wake()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    with Journal.owning(world.log):
        pass
    left = {path.name for path in world.folder.iterdir()} - {"prices", "sinnbot.toml", "sinnbot.db.lock"}
    assert left == {"sinnbot.db", "sinnbot-format-0001.db"}


@pytest.mark.parametrize("statement", ["SELECT * FROM nowhere", "UPDATE states SET decision_id = -1"])
def test_a_failed_upgrade_changes_nothing(world, next_format, statement):
    next_format(statement)
    with pytest.raises(InputError), Journal.owning(world.log):
        pass
    assert world.log.read_bytes() == FIRST_FORMAT.read_bytes()


def test_a_log_opens_at_a_path_whose_uri_would_name_a_server(world, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")  # as on a Windows share
    assert world.evening(20) == {} and world.status()["accounts"]["main"]["time"] == world.label(20)


def overwrite(path, start, count):
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * count + content[start + count :])


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: change(path, "UPDATE alembic_version SET version_num = '9000'"), "newer sinnbot"),
        (lambda path: (path.unlink(), change(path, "CREATE TABLE mine (x)")), "not a sinnbot trade log"),
        (lambda path: path.write_text("date,close\n" * 50), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "damaged"),
        (lambda path: overwrite(path, 20_480, 40_000), "damaged"),
    ],
    ids=["newer", "foreign", "text", "truncated", "overwritten"],
)
def test_a_newer_or_damaged_file_is_refused_untouched(world, spoil, said):
    spoil(world.log)
    before = world.log.read_bytes()
    for command in "once", "audit", "backup":
        ran = sinnbot("paper", command, "--config", world.config_file)
        assert ran.code == 2 and said in ran.err and len(ran.err.splitlines()) == 1
    assert world.log.read_bytes() == before


@pytest.mark.parametrize("table", ["ledger", "orders", "order_events", "decisions", "targets", "equity", "bars"])
def test_history_is_append_only(world, table):
    column = world.sql(f"PRAGMA table_info({table})")[1][1]
    for statement in f"DELETE FROM {table}", f"UPDATE {table} SET {column} = {column}":
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            change(world.log, statement)


def test_a_reader_that_blocks_a_commit_costs_only_that_tick(world, monkeypatch):
    monkeypatch.setattr("bot.paper.store.database.BUSY_SECONDS", 0.01)
    with world.daemon(), contextlib.closing(sqlite3.connect(world.log, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM ledger")
        assert "locked" in world.evening(20)["log"]
        reader.execute("COMMIT")
        assert world.wake() == {}
    assert world.causes() == set() and world.status()["accounts"]["main"]["time"] == world.label(20)


def test_the_manuals_sql_runs_and_it_describes_every_column(world):
    world.evening(20)
    queries = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    assert len(queries) >= 3 and all(world.sql(query) for query in queries)
    for (table,) in world.sql("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'alembic_version'"):
        (line,) = (line for line in MANUAL.splitlines() if line.startswith(f"| `{table}` |"))
        assert all(f"`{column[1]}`" in line for column in world.sql(f"PRAGMA table_info({table})")), table
