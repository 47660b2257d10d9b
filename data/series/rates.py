"""A series as a yearly rate of interest. 0.5 could be half a percent or fifty, so its unit is never guessed."""

import numpy as np

from data.series.observations import MARKET, Observations
from sinnbot_runtime.errors import InputError


def scale_of(name: str, series: Observations) -> float:
    """What its values are divided by to be fractions: 100 or 1."""
    source = series.source or name
    if series.events or list(series.records) != [MARKET]:
        raise InputError(f"{source} is no rate of interest: that needs a date and one number on each row.")
    largest = float(np.nanmax(np.abs(series.records[MARKET].values), initial=0))
    if series.unit is None and 0 < largest <= 1:
        raise InputError(
            f"{source} never goes over {largest:g}, which could be percent or a fraction. "
            "Write FILE,unit=percent if 0.5 means 0.5% a year, or FILE,unit=fraction if it means 50%."
        )
    scale = 1.0 if series.unit == "fraction" else 100.0
    if largest > scale:
        raise InputError(f"{source} goes up to {largest:g}, which as a {series.unit or 'percent'} is over 100% a year.")
    return scale
