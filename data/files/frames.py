"""A pandas frame as the bars of one symbol."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from data.columns import find_columns, require_prices
from data.files.prices import raw_bars
from data.files.schema import find_schema
from data.files.table import from_frame
from data.history import History
from data.options import Options
from data.quality.cleaning import RawBars, history_of
from sinnbot_runtime.errors import InputError

_NO_OPTIONS = Options()


def read_frames(frames: Mapping[str, pd.DataFrame | pd.Series], options: Options) -> dict[str, History]:
    return {
        str(symbol): history_of(str(symbol), raw_bars_of(frame, str(symbol), options), options)
        for symbol, frame in frames.items()
    }


def raw_bars_of(frame: pd.DataFrame | pd.Series, source: str, options: Options = _NO_OPTIONS) -> RawBars:
    """Read a frame whose times are its index, or else a date column. A Series holds closes."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is a {type(frame).__name__}, not a DataFrame.")
    if not len(frame):
        frame = frame.set_axis(pd.DatetimeIndex([]))
    table = from_frame(frame, source, options)
    # yfinance labels its columns (field, ticker), or (ticker, field), even for one ticker.
    names = max(table.headers, key=lambda header: len(find_columns(header, options.chosen_columns)))
    if isinstance(frame.index, pd.DatetimeIndex):
        if frame.index.hasnans:
            raise InputError(f"{source} has a row with no date.")
        names[0] = "date"
    table = replace(table, headers=[names])
    schema = find_schema(table)
    if schema.guessed:
        require_prices({}, names, source)
    (symbol, bars), *others = raw_bars(table, schema, source, [])
    if others:
        raise InputError(f"{source} holds more than one symbol ({symbol}, {others[0][0]}). Give each its own frame.")
    return replace(bars, lines=None)
