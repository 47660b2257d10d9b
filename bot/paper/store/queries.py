"""This module compiles statements of SQLAlchemy Core, each of them once.

A tick runs dozens of small statements, and building one, or running it through an `Engine`, takes many times as long as
SQLite needs for it. So a query is a function that builds a statement, usually a lambda beside the code that needs it.
That function is called only the first time, and afterwards the driver runs the compiled text.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, FromClause, Select, Table, literal_column
from sqlalchemy.dialects import sqlite

from bot.paper.store.tables import Encoded

Query = Callable[..., Any]
"""A function that builds a statement. It may close over tables and flags, but not over values that vary.

Such a value must be a parameter of the function, and is passed as a keyword each time that the statement runs.
"""

Source = Query | FromClause
"""A query, or a table or a join. The last two stand for their rows that equal the keywords, in order of id."""

_DIALECT = sqlite.dialect(paramstyle="named")


class Compiled(NamedTuple):
    """A statement's SQL, with the functions that decode the columns of its result or encode the values it inserts."""

    sql: str
    converters: dict[Any, Callable[[Any], Any]]  # by position for a result's columns, and by key for an insert's


_compiled: dict[object, Compiled] = {}


def given(name: str) -> ColumnElement[Any]:
    """Return a placeholder for the value that is passed as the keyword `name` each time that a statement runs."""
    return literal_column(f":{name}")


def matching(table: FromClause, *columns: str) -> Select[Any]:
    """Select the rows of a table whose `columns` equal the keywords of the same names. None matches NULL."""
    return table.select().where(*(table.c[name].is_(given(name)) for name in columns))


def of_account(table: FromClause) -> Select[Any]:
    """Select the rows of a table that belong to the account which is passed as the keyword `account`."""
    return matching(table, "account")


def compiled(source: Source, fields: tuple[str, ...], keywords: tuple[str, ...]) -> Compiled:
    """Return the SQL of a query or a table that will be run with these `keywords`. Only the first call compiles it.

    If there are `fields`, the result has only the columns of those names, in that order.
    """
    query: Query = source if callable(source) else lambda: matching(source, *keywords).order_by(source.c.get("id"))
    key = query.__code__, fields, *(cell.cell_contents for cell in query.__closure__ or ())
    if key not in _compiled:
        statement = query(*map(given, inspect.signature(query).parameters))
        if fields:
            statement = statement.with_only_columns(*statement.selected_columns[fields])
        readers = (column.type.result_processor(_DIALECT, None) for column in statement.exported_columns)
        # Constants are written into the text, or SQLite could not choose a partial index by them.
        sql = statement.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True})
        _compiled[key] = Compiled(str(sql), {position: read for position, read in enumerate(readers) if read})
    return _compiled[key]


@functools.cache
def insertion(table: Table, keys: tuple[str, ...], conflict: str) -> Compiled:
    """Return the SQL that inserts one row, with values for those of the `keys` that are columns of the table.

    `conflict` is what SQLite should do if the row is already there: "ABORT", "IGNORE" or "REPLACE".
    """
    columns = [column for column in table.c if column.key in keys]
    statement = table.insert().prefix_with("OR", conflict).values({each: given(each.key) for each in columns})
    writers = {column.key: column.type.write for column in columns if isinstance(column.type, Encoded)}
    return Compiled(str(statement.compile(dialect=_DIALECT)), writers)
