"""This module checks that a series is a yearly rate of interest. 0.5 could be 0.5% or 50%, so no unit is guessed."""

import numpy as np

from data.series.observations import MARKET, Observations
from sinnbot_runtime.errors import InputError


def scale_of(name: str, series: Observations) -> float:
    """Return what a series of interest rates must be divided by to give fractions: 100 for percent, or else 1.

    A series that is no rate, or whose unit is not clear, is refused.
    """
    source = series.source or name
    if series.events or series.records.keys() - {MARKET}:
        raise InputError(f"{source} is no rate of interest: that needs a date and one number on each row.")
    # A paper account's series has no record until its first value is known.
    largest = max((np.nanmax(np.abs(each.values), initial=0) for each in series.records.values()), default=0)
    if series.unit is None and 0 < largest <= 1:
        raise InputError(
            f"{source} never goes over {largest:g}, which could be percent or a fraction. "
            "Write FILE,unit=percent if 0.5 means 0.5% a year, or FILE,unit=fraction if it means 50%."
        )
    scale = 1.0 if series.unit == "fraction" else 100.0
    if largest > scale:
        raise InputError(f"{source} goes up to {largest:g}, which as a {series.unit or 'percent'} is over 100% a year.")
    return scale
