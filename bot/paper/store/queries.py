"""Statements of SQLAlchemy Core, each compiled once.

A tick runs dozens of small statements, and building one, or running it through an `Engine`, takes many times as long as
SQLite needs for it. So a query is a function that builds a statement, usually a lambda beside the code that needs it.
That function is called only the first time, and afterwards the driver runs the compiled text.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import TEXT, ColumnElement, Select, Table, literal_column
from sqlalchemy.dialects import sqlite

from bot.paper.store.tables import Encoded

Query = Callable[[], Any]
"""Builds a statement. It may close over tables and flags, but a value that varies must come through `given`."""

_DIALECT = sqlite.dialect(paramstyle="named")


class Compiled(NamedTuple):
    sql: str
    converters: dict[Any, Callable[[Any], Any]]  # by position for a result's columns, and by key for an insert's


_compiled: dict[object, Compiled] = {}


def given(name: str) -> ColumnElement[Any]:
    """A value that is passed as a keyword each time the statement runs."""
    return literal_column(f":{name}", TEXT)


def of_account(table: Table) -> Select[Any]:
    """The rows of the account that is given."""
    return table.select().select_from(table).where(table.c.account == given("account"))


def compiled(query: Query, fields: tuple[str, ...] = ()) -> Compiled:
    """With `fields`, the result has only the columns of those names, in that order."""
    key = query.__code__, fields, *(cell.cell_contents for cell in query.__closure__ or ())
    if key not in _compiled:
        statement = query()
        if fields:
            columns = (statement.selected_columns[name] for name in fields)
            statement = statement.with_only_columns(*columns)
        readers = (column.type.result_processor(_DIALECT, None) for column in statement.exported_columns)
        # Constants are written into the text, or SQLite could not choose a partial index by them.
        sql = statement.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True})
        _compiled[key] = Compiled(str(sql), {position: read for position, read in enumerate(readers) if read})
    return _compiled[key]


@functools.cache
def insertion(table: Table, keys: tuple[str, ...], conflict: str) -> Compiled:
    """Inserts those of the `keys` that are columns of the table."""
    columns = [column for column in table.c if column.key in keys]
    statement = table.insert().prefix_with("OR", conflict).values({each: given(each.key) for each in columns})
    writers = {column.key: column.type.write for column in columns if isinstance(column.type, Encoded)}
    return Compiled(str(statement.compile(dialect=_DIALECT)), writers)
