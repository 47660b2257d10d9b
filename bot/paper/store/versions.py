"""Every version of every bar in the log, as arrays, and the ones that count."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, Table, func, select

from bot.paper.clock import stamp
from bot.paper.store.database import Database
from bot.paper.store.packing import unpack_bars
from bot.paper.store.queries import Query, given
from bot.paper.store.tables import bars, corrected_bars, symbols
from data.history import FIELDS, TIME, History

ROWS_AT_ONCE = 20_000

_ROW = np.dtype([("symbol", np.int32), ("edition", np.int32), ("time", TIME), *((name, float) for name in FIELDS)])


class Versions(NamedTuple):
    """Of one symbol's bars, in the order written."""

    editions: NDArray[np.int32]
    bars: History

    def as_of(self, edition: int) -> History:
        return latest(self.bars[: int(self.editions.searchsorted(edition, "right"))])


def read_all(database: Database) -> Iterator[tuple[str, Versions]]:
    """In the order in which the symbols were first seen."""
    rows = _read(database, lambda: _versions(corrected_bars), lambda: _versions(bars))
    order = np.lexsort((rows["edition"], rows["symbol"]))
    numbers = rows["symbol"][order].astype(np.int64)
    for number, symbol, blob in database.cursor(lambda: symbols.select().order_by("id")):
        own = order[numbers.searchsorted(number) : numbers.searchsorted(number, "right")]
        yield symbol, _joined(blob, rows[own])


def read_one(database: Database, symbol: str) -> Versions:
    rows = _read(
        database,
        lambda: _versions(corrected_bars).where(corrected_bars.c.symbol == given("symbol")),
        _bars_of_one_symbol,
        symbol=symbol,
    )
    blob = database.value(lambda: select(symbols.c.history).filter_by(symbol=given("symbol")), symbol=symbol)
    return _joined(blob, rows[np.argsort(rows["edition"], kind="stable")])


def latest(versions: History) -> History:
    """The last version of each bar, without those that were withdrawn."""
    if not (versions.times[1:] > versions.times[:-1]).all():
        backwards = versions[::-1]
        versions = backwards[np.unique(backwards.times, return_index=True)[1]]
    is_withdrawn = np.isnan(versions.close)
    return versions[~is_withdrawn] if is_withdrawn.any() else versions


def rows_of(symbol: str, history: History) -> Iterator[dict[str, Any]]:
    """A history as rows for the tables of bars."""
    for time, values in zip(history.times.view(np.int64).tolist(), history.values.T.tolist(), strict=True):
        yield dict(zip(FIELDS, values, strict=True), time=_stamp(time), symbol=symbol)


def _versions(table: Table) -> Select[Any]:
    """A table of bars with the columns of `_ROW`, in the order written. A symbol is given by its id."""
    number = select(symbols.c.id).filter_by(symbol=table.c.symbol).scalar_subquery()
    return select(number, *table.c["edition", "time", *FIELDS]).order_by(table.c.get("id"))


def _bars_of_one_symbol() -> Select[Any]:
    """The table is ordered by time. To avoid reading the other symbols' bars, this steps from one time to the next."""
    times = select(func.min(bars.c.time).label("time")).cte(recursive=True)
    following = select(func.min(bars.c.time)).where(bars.c.time > times.c.time).scalar_subquery()
    times = times.union_all(select(following).where(times.c.time.is_not(None)))
    return _versions(bars).where(bars.c.time.in_(select(times)), bars.c.symbol == given("symbol"))


@functools.lru_cache(maxsize=2**15)
def _stamp(microseconds: int) -> str:
    return stamp(np.datetime64(microseconds, "us"))


def _read(database: Database, *queries: Query, **values: Any) -> NDArray[Any]:
    """A batch at a time, because a row takes several times the room as a tuple."""
    batches = [np.empty(0, _ROW)]
    for query in queries:
        cursor = database.cursor(query, **values)
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            batches.append(np.array(rows, _ROW))
    return np.concatenate(batches)


def _joined(blob: bytes, rows: NDArray[Any]) -> Versions:
    """The packed bars came with the first of the rows."""
    packed, later = unpack_bars(blob), History(rows["time"], np.array([rows[name] for name in FIELDS]))
    editions = np.concatenate([rows["edition"][:1].repeat(len(packed)), rows["edition"]])
    return Versions(editions, packed.extended(later))
