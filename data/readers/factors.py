"""This module reads a dated table of factor returns, such as Kenneth French's files."""

import re
from typing import Any

import numpy as np
import pandas as pd

from data.options import Options
from data.readers.files.dated import read_dated
from data.readers.series import SeriesSource
from data.times import DAY, bar_length
from sinnbot_runtime.errors import InputError

RISK_FREE = "RF"  # what the column of risk-free returns is renamed to
MISSING = [-99.99, -999, np.inf]  # French's two codes, and the table reader's for a cell that is no number
_RISK_FREE_NAME = re.compile(r"rf|risk[\W_]?free([\W_]?rate)?", re.IGNORECASE)


def read_factors(given: Any, options: Options) -> pd.DataFrame:
    """Return the returns in a file or frame as fractions, with a row for each date in order, and NaN where missing.

    A file's name may be followed by `,unit=percent` or `,unit=fraction`. A table of prices is refused.
    """
    source = SeriesSource.of(given)
    table = read_dated(source.source, options, "The table of factors", source.date)
    returns = pd.DataFrame(table.filled_numbers, pd.DatetimeIndex(table.stamps.clock).normalize())
    returns = returns.replace(MISSING, np.nan).sort_index()
    returns = returns.rename(columns=lambda name: RISK_FREE if _RISK_FREE_NAME.fullmatch(name) else name)
    factors = returns.drop(columns=RISK_FREE, errors="ignore")
    if factors.empty or returns.index.has_duplicates:
        raise InputError(f"{table.source} must have one row for each date, and a column of returns for each factor.")
    for name in factors:
        if not factors[name].min() < 0:
            raise InputError(f"{name} in {table.source} is never negative, so it is not a factor's returns.")
    # No factor swings by 200% a year, and hardly any by less than 1%, so the swings show the unit.
    volatility = factors.std().max() * np.sqrt(365 * DAY / bar_length(returns.index.to_numpy()))
    if not (source.unit or table.in_percent) and 1 < volatility < 2:
        raise InputError(f"{table.source} could be in percent or fractions. Write FILE,unit=percent or unit=fraction.")
    is_percent = source.unit == "percent" if source.unit else table.in_percent or volatility > 1
    return returns / 100 if is_percent else returns
