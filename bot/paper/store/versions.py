"""Every version of every bar in the log, as arrays, and the ones that count."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.paper.clock import stamp
from bot.paper.store.database import Database
from bot.paper.store.packing import unpack_bars
from data.history import FIELDS, TIME, History

COLUMNS = ("time", "symbol", "edition", *FIELDS)
ROWS_AT_ONCE = 20_000

_VALUES = ", ".join(FIELDS)
_ROW = np.dtype([("symbol", np.int32), ("edition", np.int32), ("time", TIME), *((name, float) for name in FIELDS)])
# Its bars alone, without reading the others': this steps from one time to the next.
_TIMES = """
    WITH RECURSIVE times (time) AS (
        SELECT min(time) FROM bars UNION ALL
        SELECT (SELECT min(time) FROM bars WHERE time > times.time) FROM times WHERE time NOT NULL)"""


class Versions(NamedTuple):
    """Of one symbol's bars, in the order written."""

    editions: NDArray[np.int32]
    bars: History

    def as_of(self, edition: int) -> History:
        return latest(self.bars[: int(self.editions.searchsorted(edition, "right"))])


def read_all(database: Database) -> Iterator[tuple[str, Versions]]:
    """In the order in which the symbols were first seen."""
    query = f"SELECT s.id, edition, time, {_VALUES} FROM {{}} CROSS JOIN symbols s USING (symbol)"
    rows = _read(database, query.format("corrected_bars c") + " ORDER BY c.id", query.format("bars"))
    order = np.lexsort((rows["edition"], rows["symbol"]))
    numbers = rows["symbol"][order].astype(np.int64)
    for number, symbol, blob in database.run("SELECT id, symbol, history FROM symbols ORDER BY id"):
        own = order[numbers.searchsorted(number) : numbers.searchsorted(number, "right")]
        yield symbol, _joined(blob, rows[own])


def read_one(database: Database, symbol: str) -> Versions:
    query = f"SELECT 0, edition, time, {_VALUES} FROM {{}} WHERE symbol = :symbol"
    corrected, first_seen = query.format("corrected_bars"), query.format("times CROSS JOIN bars USING (time)")
    rows = _read(database, f"{corrected} ORDER BY id", f"{_TIMES} {first_seen}", symbol=symbol)
    blob = database.value("SELECT history FROM symbols WHERE symbol = :symbol", symbol=symbol)
    return _joined(blob, rows[np.argsort(rows["edition"], kind="stable")])


def latest(versions: History) -> History:
    """The last version of each bar, without those that were withdrawn."""
    if not (versions.times[1:] > versions.times[:-1]).all():
        backwards = versions[::-1]
        versions = backwards[np.unique(backwards.times, return_index=True)[1]]
    is_withdrawn = np.isnan(versions.close)
    return versions[~is_withdrawn] if is_withdrawn.any() else versions


def rows_of(symbol: str, history: History, edition: int) -> Iterator[tuple[Any, ...]]:
    """With the COLUMNS of the tables."""
    times = map(_stamp, history.times.view(np.int64).tolist())
    return zip(times, itertools.repeat(symbol), itertools.repeat(edition), *history.values.tolist())


@functools.lru_cache(maxsize=2**15)
def _stamp(microseconds: int) -> str:
    return stamp(np.datetime64(microseconds, "us"))


def _read(database: Database, *queries: str, **values: Any) -> NDArray[Any]:
    """A batch at a time, because a row takes several times the room as a tuple."""
    batches = [np.empty(0, _ROW)]
    for query in queries:
        cursor = database.run(query, **values)
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            batches.append(np.array(rows, _ROW))
    return np.concatenate(batches)


def _joined(blob: bytes, rows: NDArray[Any]) -> Versions:
    """The packed bars came with the first of the rows."""
    packed, later = unpack_bars(blob), History(rows["time"], np.array([rows[name] for name in FIELDS]))
    editions = np.concatenate([rows["edition"][:1].repeat(len(packed)), rows["edition"]])
    return Versions(editions, packed.extended(later))
