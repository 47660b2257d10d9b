"""Long histories in one piece, which loads far quicker than a row for each bar. docs/trade-log.md gives the layouts."""

import numpy as np

from data.history import FIELDS, TIME, History
from data.series.observations import SymbolObservations

_BAR = np.dtype([("time", "<i8"), ("values", "<f8", len(FIELDS))])
_OBSERVATION = np.dtype([("day", "<i8"), ("time", "<i8"), ("value", "<f8")])


def pack_bars(history: History) -> bytes:
    packed = np.empty(len(history), _BAR)
    packed["time"], packed["values"] = history.times.view(np.int64), history.values.T
    return packed.tobytes()


def unpack_bars(blob: bytes) -> History:
    packed = np.frombuffer(blob, _BAR)
    return History(packed["time"].astype(TIME), packed["values"].T)


def pack_record(record: SymbolObservations) -> bytes:
    packed = np.empty(len(record.times), _OBSERVATION)
    packed["day"], packed["time"] = record.days.view(np.int64), record.times.view(np.int64)
    packed["value"] = record.values
    return packed.tobytes()


def unpack_record(blob: bytes) -> SymbolObservations:
    packed = np.frombuffer(blob, _OBSERVATION)
    return SymbolObservations.of(packed["time"].astype(TIME), packed["value"], packed["day"].astype(TIME))
