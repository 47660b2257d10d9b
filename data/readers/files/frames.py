"""This module reads a pandas frame as the bars of one symbol, by the rules that hold for files."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from data.history import History
from data.options import Options
from data.quality.cleaning import RawBars, history_of
from data.readers.files.columns import find_columns, require_prices
from data.readers.files.prices import raw_bars
from data.readers.files.schema import find_schema
from data.readers.files.table import from_frame
from data.timeline import PandasTable
from sinnbot_runtime.errors import InputError

_NO_OPTIONS = Options()


def read_frames(frames: Mapping[str, PandasTable], options: Options) -> dict[str, History]:
    """Read and check one frame for each symbol, and return their histories in the same order."""
    return {
        str(symbol): history_of(str(symbol), raw_bars_of(frame, str(symbol), options), options)
        for symbol, frame in frames.items()
    }


def raw_bars_of(frame: PandasTable, source: str, options: Options = _NO_OPTIONS) -> RawBars:
    """Return the unchecked bars in a frame whose times are its index or a date column. A Series holds closes."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is a {type(frame).__name__}, not a DataFrame.")
    if not len(frame):
        frame = frame.set_axis(pd.DatetimeIndex([]))
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.hasnans:
        raise InputError(f"{source} has a row with no date.")
    chosen = options.chosen_columns
    # yfinance labels its columns (field, ticker), or (ticker, field), even for one ticker.
    levels = [list(map(str, frame.columns.get_level_values(n))) for n in range(frame.columns.nlevels)]
    names = max(levels, key=lambda level: len(find_columns(level, chosen)))
    has_date = "date" in find_columns([*map(str, frame.index.names), *names], chosen)
    if isinstance(frame.index, pd.DatetimeIndex) or not (has_date or isinstance(frame.index, pd.RangeIndex)):
        frame = frame.rename_axis([*frame.index.names[:-1], "date"])
    table = from_frame(frame.set_axis(names, axis=1), source, options)
    schema = find_schema(table)
    if schema.guessed:
        require_prices({}, names, source)
    (symbol, bars), *others = raw_bars(table, schema, source, [])
    if others:
        raise InputError(f"{source} holds more than one symbol ({symbol}, {others[0][0]}). Give each its own frame.")
    return replace(bars, lines=None)
