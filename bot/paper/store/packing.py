"""This module packs a long history into one blob, which loads far quicker than a row for each bar.

docs/trade-log.md gives the layouts.
"""

import numpy as np

from data.history import FIELDS, History
from data.series.observations import SymbolObservations

_BAR = np.dtype([("time", "<M8[us]"), ("values", "<f8", len(FIELDS))])
_OBSERVATION = np.dtype([("day", "<M8[us]"), ("time", "<M8[us]"), ("value", "<f8")])


def pack_bars(history: History) -> bytes:
    """Return one symbol's bars as the blob that the trade log stores, with 64 bytes for each bar."""
    return np.rec.fromarrays([history.times, history.values.T], _BAR).tobytes()


def unpack_bars(blob: bytes) -> History:
    """Read one symbol's bars back from the blob that `pack_bars` made for the trade log."""
    packed = np.frombuffer(blob, _BAR)
    return History(packed["time"], packed["values"].T)


def pack_record(record: SymbolObservations) -> bytes:
    """Return a series' values for one symbol as the blob that the trade log stores, with 24 bytes for each value."""
    return np.rec.fromarrays([record.days, record.times, record.values], _OBSERVATION).tobytes()


def unpack_record(blob: bytes) -> SymbolObservations:
    """Read a series' values for one symbol back from the blob that `pack_record` made for the trade log."""
    packed = np.frombuffer(blob, _OBSERVATION)
    return SymbolObservations.of(packed["time"], packed["value"], packed["day"])
