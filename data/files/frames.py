"""A pandas frame as one symbol's table."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from data.columns import NUMERIC, find_columns, require_prices
from data.files.schema import find_schema, is_extra
from data.files.tables import Sheet
from data.files.text import from_frame
from data.history import TIME, History
from data.options import Options
from data.quality.cleaning import RawBars, history_of
from data.quality.timestamps import Timestamps
from sinnbot_runtime.errors import InputError

_NO_OPTIONS = Options()


def read_frames(frames: Mapping[str, pd.DataFrame | pd.Series], options: Options) -> dict[str, History]:
    return {
        str(symbol): history_of(str(symbol), raw_bars_of(frame, str(symbol), options), options)
        for symbol, frame in frames.items()
    }


def raw_bars_of(frame: pd.DataFrame | pd.Series, source: str, options: Options = _NO_OPTIONS) -> RawBars:
    """The times are the index, or else a date column. A Series holds closes."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("close")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is a {type(frame).__name__}, not a DataFrame.")
    # yfinance labels its columns (field, ticker), or (ticker, field), even for one ticker.
    levels = [list(map(str, frame.columns.get_level_values(n))) for n in range(frame.columns.nlevels)]
    names = max(levels, key=lambda level: len(find_columns(level, options.chosen_columns)))
    found = find_columns(names, options.chosen_columns)
    if len(frame) and ("close" not in found or ("open" not in found and "high" in found)):
        return _as_file(frame.set_axis(names, axis=1), source, options)  # which can tell them from their values
    require_prices(found, names, source)
    if names.count(names[found["close"]]) > 1:
        raise InputError(f"{source} has more than one {names[found['close']]} column.")
    dated = "date" in found and not isinstance(frame.index, pd.DatetimeIndex)
    times = pd.Index(frame.iloc[:, found["date"]]) if dated else frame.index
    if not len(frame):
        times = pd.DatetimeIndex([])
    elif isinstance(times, pd.RangeIndex) and not dated:
        if not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):  # one of them may hold dates
            return _as_file(frame.set_axis(names, axis=1), source, options)
        raise InputError(f"{source} needs dates as its index, or in a Date column.")
    elif not isinstance(times, pd.DatetimeIndex) or "time" in found:
        return _as_file(frame.set_axis(names, axis=1), source, options)
    fields = [field for field in NUMERIC if field in found]
    positions = sorted({found[field] for field in fields})
    used = frame if len(positions) == len(names) else frame.iloc[:, positions]
    try:
        numbers = used.to_numpy(dtype=np.float64, na_value=np.nan).T
    except (TypeError, ValueError):
        return _as_file(frame.set_axis(names, axis=1), source, options)
    by_position = dict(zip(positions, numbers, strict=True))
    columns = {field: by_position[found[field]] for field in fields}
    extras = {
        name: frame.iloc[:, i].to_numpy(dtype=np.float64, na_value=np.nan)
        for i, name in enumerate(names)
        if i not in found.values() and is_extra(name) and pd.api.types.is_numeric_dtype(frame.dtypes.iloc[i])
    }
    named = {field: names[found[field]] for field in fields}
    return RawBars(source, _stamps(times, source), columns, named, extras=extras)


def _as_file(frame: pd.DataFrame, source: str, options: Options) -> RawBars:
    """Dates or numbers that are still text are left to the file reader."""
    has_date = "date" in find_columns([*map(str, frame.index.names), *frame.columns], options.chosen_columns)
    if not has_date and not isinstance(frame.index, pd.RangeIndex):
        frame = frame.rename_axis([*frame.index.names[:-1], "date"])
    text = from_frame(frame)
    schema = find_schema(text.head, source, options.chosen_columns)
    if schema.guessed:
        require_prices({}, list(frame.columns), source)
    (symbol, table), *others = Sheet(text, schema, source, options).tables(source)
    if others:
        raise InputError(f"{source} holds more than one symbol ({symbol}, {others[0][0]}). Give each its own frame.")
    return replace(table, lines=None)


def _stamps(index: pd.DatetimeIndex, source: str) -> Timestamps:
    if index.hasnans:
        raise InputError(f"{source} has a row with no date.")
    if index.tz is None:
        return Timestamps(index.to_numpy().astype(TIME))
    clock, utc = (naive.to_numpy().astype(TIME) for naive in (index.tz_localize(None), index.tz_convert(None)))
    return Timestamps(clock, (clock - utc).view(np.int64))
