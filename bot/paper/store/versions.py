"""This module reads every version of every bar in the trade log into arrays, and picks the versions that count."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, Table, func, select

from bot.paper.clock import stamp
from bot.paper.store.database import Database
from bot.paper.store.packing import unpack_bars
from bot.paper.store.queries import matching
from bot.paper.store.rows import JsonObject
from bot.paper.store.tables import bars, corrected_bars, symbols
from data.history import FIELDS, TIME, History

Histories = Mapping[str, History]  # bars by symbol

ROWS_AT_ONCE = 20_000

_ROW = np.dtype([("symbol", np.int32), ("edition", np.int32), ("time", TIME), *((name, float) for name in FIELDS)])


class Versions(NamedTuple):
    """Every version of one symbol's bars in the order written, with the edition in which each was written."""

    editions: NDArray[np.int32]
    bars: History

    def as_of(self, edition: int) -> History:
        """Return the symbol's bars as they stood at the end of an edition, before any later correction."""
        return latest(self.bars[: int(self.editions.searchsorted(edition, "right"))])


def read_versions(database: Database, **only: str) -> Iterator[tuple[str, Versions]]:
    """Yield each symbol with all the versions of its bars, in the order in which the symbols were first seen.

    Pass `symbol=` to read only that symbol's. The rows are read in batches, since as tuples they take far more room.
    """
    keywords = tuple(only)
    batches = [np.empty(0, _ROW)]
    for query in (
        lambda: _select_versions(corrected_bars, *keywords),
        _bars_of_one_symbol if only else lambda: _select_versions(bars),
    ):
        cursor = database.cursor(query, **only)
        while batch := cursor.fetchmany(ROWS_AT_ONCE):
            batches.append(np.array(batch, _ROW))
    rows = np.concatenate(batches)
    del batches
    order = np.lexsort((rows["edition"], rows["symbol"]))
    numbers = rows["symbol"][order].astype(np.int64)
    for number, symbol, blob in database.cursor(symbols, **only):
        its_rows = order[numbers.searchsorted(number) : numbers.searchsorted(number, "right")]
        yield symbol, _joined(blob, rows[its_rows])


def latest(versions: History) -> History:
    """Return the last version of each bar in time order, without the bars that were withdrawn by a close of NaN."""
    if not (versions.times[1:] > versions.times[:-1]).all():
        backwards = versions[::-1]
        versions = backwards[np.unique(backwards.times, return_index=True)[1]]
    is_withdrawn = np.isnan(versions.close)
    return versions[~is_withdrawn] if is_withdrawn.any() else versions


def rows_of(histories: Histories) -> Iterator[JsonObject]:
    """Yield each bar of each symbol's history as a row for the log's table of bars or of corrected bars."""
    for symbol, history in histories.items():
        for time, values in zip(history.times, history.values.T.tolist(), strict=True):
            yield dict(zip(FIELDS, values, strict=True), time=stamp(time), symbol=symbol)


def _select_versions(table: Table, *keywords: str) -> Select[Any]:
    """Select a table of bars in the order written, with the columns of `_ROW`, where a symbol is its id.

    Only the rows whose columns equal the query's `keywords` are selected.
    """
    number = select(symbols.c.id).filter_by(symbol=table.c.symbol).scalar_subquery()
    columns = table.c["edition", "time", *FIELDS]
    return matching(table, *keywords).with_only_columns(number, *columns).order_by(table.c.get("id"))


def _bars_of_one_symbol() -> Select[Any]:
    """Select the bars, as first seen, of the symbol that is passed as the keyword `symbol`.

    The table is indexed by time first. To avoid reading the other symbols' bars, this steps from one time to the next.
    """
    times = select(func.min(bars.c.time).label("time")).cte(recursive=True)
    following = select(func.min(bars.c.time)).where(bars.c.time > times.c.time).scalar_subquery()
    times = times.union_all(select(following).where(times.c.time.is_not(None)))
    return _select_versions(bars, "symbol").where(bars.c.time.in_(select(times)))


def _joined(blob: bytes, rows: NDArray[Any]) -> Versions:
    """Join a symbol's packed early bars to its later rows. The packed bars count as of the first row's edition."""
    packed = unpack_bars(blob)
    later = History(rows["time"], np.array([rows[name] for name in FIELDS]))
    editions = np.concatenate([rows["edition"][:1].repeat(len(packed)), rows["edition"]])
    return Versions(editions, packed.extended(later))
