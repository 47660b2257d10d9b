"""The bars as first seen. They are read from the log once, and then grow in memory and on disk together."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from bot.paper.clock import stamp
from bot.paper.store.journal import Journal
from data.bars import Bars
from data.history import FIELDS, TIME, History
from data.quality.revisions import Revision

_PACKED = np.dtype([("time", "<i8"), ("values", "<f8", len(FIELDS))])
_NO_BARS = History.of([], [])


class Archive:
    def __init__(self, journal: Journal) -> None:
        self._database = journal.database
        self._bars: Bars | None = None

    @property
    def bars(self) -> Bars | None:
        """None until there are some. Symbols are in the order in which they were first seen."""
        if self._bars is None:
            self._bars = self._read()
        return self._bars

    def add(self, new: Mapping[str, History], at: str) -> None:
        """Bars after the newest row; and for a symbol not seen before, its history."""
        before = self.bars
        known = dict.fromkeys(before.symbols if before else (), _NO_BARS)
        symbols, rows = [], []
        for symbol, history in new.items():
            if symbol not in known:  # years of warm-up load far quicker in one piece
                symbols.append({"symbol": symbol, "history": _pack(history[:-1])})
                history = history[-1:]
            for time, values in zip(history.times, history.values.T.tolist(), strict=True):
                rows.append({"time": stamp(time), "symbol": symbol, **dict(zip(FIELDS, values, strict=True)), "at": at})
        self._bars = None  # if the commit fails, only the file knows whether it took effect
        with self._database.writing():
            self._database.add("symbols", symbols)
            self._database.add("bars", rows)
        if before and not symbols:
            self._bars = before.extended(Bars.from_histories(known | dict(new)))

    def add_revisions(self, revisions: Mapping[str, Sequence[Revision]], at: str) -> None:
        """Each is kept once, however often it is found."""
        rows = [
            {"symbol": symbol, "time": stamp(each.time), "field": each.field, "detail": str(each), "at": at}
            | {name: None if math.isnan(value) else value for name, value in (("was", each.was), ("now", each.now))}
            for symbol, found in revisions.items()
            for each in found
        ]
        self._database.add("revisions", rows, "IGNORE")

    def revisions(self) -> list[str]:
        """In words, oldest first."""
        return [text for (text,) in self._database.rows("SELECT symbol || ', ' || detail FROM revisions ORDER BY id")]

    def _read(self) -> Bars | None:
        histories = {
            row.symbol: _unpack(row.history)
            for row in self._database.run("SELECT symbol, history FROM symbols ORDER BY id")
        }
        rows = self._database.run(f"SELECT symbol, time, {', '.join(FIELDS)} FROM bars ORDER BY symbol, time")
        for symbol, own in itertools.groupby(rows, key=lambda row: row[0]):
            _, times, *values = zip(*own, strict=True)
            histories[symbol] = histories[symbol].extended(History(np.array(times, TIME), np.array(values, float)))
        return Bars.from_histories(histories) if histories else None


def row_of(bars: Bars, time: str) -> int:
    return int(bars.times.values.searchsorted(np.datetime64(time)))


def time_of(bars: Bars, row: int) -> str:
    return stamp(bars.times.values[row])


def _pack(history: History) -> bytes:
    packed = np.empty(len(history), _PACKED)
    packed["time"], packed["values"] = history.times.view(np.int64), history.values.T
    return packed.tobytes()


def _unpack(blob: bytes) -> History:
    packed = np.frombuffer(blob, _PACKED)
    return History(packed["time"].astype(TIME), packed["values"].T)
