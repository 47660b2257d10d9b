"""A pandas frame as one symbol's table."""

import numpy as np
import pandas as pd

from data.cleaning import Table
from data.columns import NUMERIC, find_columns, require_prices
from data.errors import InputError
from data.history import TIME
from data.stamps import Stamps


def table_of(frame: pd.DataFrame, source: str) -> Table:
    """The times are the index, or else a date column."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is a {type(frame).__name__}, not a DataFrame.")
    # yfinance labels its columns (field, ticker), or (ticker, field), even for one ticker.
    levels = [list(map(str, frame.columns.get_level_values(n))) for n in range(frame.columns.nlevels)]
    names = max(levels, key=lambda level: len(find_columns(level)))
    found = find_columns(names)
    require_prices(found, names, source)
    if names.count(names[found["close"]]) > 1:
        raise InputError(f"{source} has more than one {names[found['close']]} column.")
    dated = "date" in found and not isinstance(frame.index, pd.DatetimeIndex)
    stamps = _stamps(pd.Index(frame.iloc[:, found["date"]]) if dated else frame.index, source)
    fields = [field for field in NUMERIC if field in found]
    positions = sorted({found[field] for field in fields})
    used = frame if len(positions) == len(names) else frame.iloc[:, positions]
    try:
        numbers = used.to_numpy(dtype=np.float64, na_value=np.nan).T
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} has a price that is not a number ({error}).") from None
    by_position = dict(zip(positions, numbers, strict=True))
    columns = {field: by_position[found[field]] for field in fields}
    return Table(source, stamps, columns, {field: names[found[field]] for field in fields})


def _stamps(index: pd.Index, source: str) -> Stamps:
    if not isinstance(index, pd.DatetimeIndex):
        try:
            index = pd.to_datetime(index.astype(str), format="ISO8601")
        except ValueError:
            raise InputError(f"{source} needs dates as its index, or in a Date column.") from None
    if index.hasnans:
        raise InputError(f"{source} has a row with no date.")
    if index.tz is None:
        return Stamps(index.to_numpy().astype(TIME))
    clock, utc = (naive.to_numpy().astype(TIME) for naive in (index.tz_localize(None), index.tz_convert(None)))
    return Stamps(clock, (clock - utc).view(np.int64))
