"""What a strategy function may return, and the `Plan` that it means."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.arrays import FLOAT, as_numbers
from strategies.context import StrategyCall
from strategies.stepping.purity import examine
from strategies.stepping.signals import PerBar, Signals
from strategies.targets import Plan, members_only


def plan_of(answer: Any, call: StrategyCall, strategy: str) -> Plan:
    """`strategy` is its name, for messages."""
    bars = call.bars
    if type(answer) is PerBar:
        signals = _signals(answer, bars, strategy)
        return Plan(members_only(signals.readiness(), bars), signals=signals)
    if type(answer) is not np.ndarray or answer.dtype is not FLOAT:  # the usual case must be quick, for sweeps
        answer = _as_array(answer, bars, strategy)
    if answer.shape != bars.traded.close.shape:
        answer = _as_table(answer, bars, strategy)
    return Plan(members_only(np.asfortranarray(answer), bars), call.rebalance_rows)


def _as_table(answer: Matrix, bars: Bars, strategy: str) -> Matrix:
    if answer.shape == (len(bars), 1) and bars.watched_histories:  # a watched symbol's signal, for every symbol
        return np.repeat(answer, len(bars.symbols), axis=1)
    if answer.shape == (len(bars),) and len(bars.symbols) == 1:
        return answer[:, None]
    raise InputError(
        f"{strategy} returned shape {answer.shape}, but targets must be {bars.traded.close.shape}: "
        "one row per bar and one column per symbol."
    )


def _signals(given: PerBar, bars: Bars, strategy: str) -> Signals:
    numbers = {name: value for name, value in given.named.items() if isinstance(value, Real | np.bool_)}
    series = {name: value for name, value in given.named.items() if name not in numbers}
    arrays, shape = np.empty((len(series), len(bars.symbols), len(bars))), bars.traded.close.shape
    for array, (name, values) in zip(arrays, series.items(), strict=True):
        if isinstance(values, pd.DataFrame):
            values = _by_label(values, bars, strategy)
        values = as_numbers(values, f"{strategy}: the signal {name} must be real numbers")
        if values.shape == shape[:1]:  # one for the whole market
            values = values[:, None]
        if values.shape not in (shape, shape[1:], (shape[0], 1), (1, shape[1]), ()):
            raise InputError(f"{strategy}: the signal {name} has shape {values.shape}, but the bars have {shape}.")
        array.T[:] = values
    fields: list[tuple[str, type]] = [
        (name, bool if getattr(values, "dtype", None) == np.bool_ else float) for name, values in series.items()
    ]
    fields += [(name, _kind_of(value)) for name, value in numbers.items()]
    fingerprint = examine(given.step, strategy)
    return Signals(strategy, given.step, fingerprint, tuple(fields), arrays, tuple(map(float, numbers.values())))


def _as_array(answer: Any, bars: Bars, strategy: str) -> Matrix:
    if answer is None:
        raise InputError(f"{strategy} returned nothing. It must return an array of target weights, or per_bar(...).")
    if isinstance(answer, pd.DataFrame | pd.Series):
        answer = _by_label(pd.DataFrame(answer), bars, strategy)
    return as_numbers(answer, f"{strategy} must return real numbers")


def _by_label(frame: pd.DataFrame, bars: Bars, strategy: str) -> pd.DataFrame:
    """In the order of the bars. Numbered rows and columns are in that order already."""
    if sorted(map(str, frame.columns)) == sorted(bars.symbols):
        frame = frame.rename(columns=str)[list(bars.symbols)]
    elif frame.shape[1] > 1 and not frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        columns = ", ".join(map(str, frame.columns[:5]))
        raise InputError(f"{strategy} returned columns {columns}, but they must be those of bars.symbols.")
    if isinstance(frame.index, pd.DatetimeIndex) and len(frame) == len(bars):
        frame = frame.tz_localize(None).sort_index()
        if (frame.index != bars.times).any():
            raise InputError(f"{strategy} returned rows for other times than bars.times.")
    return frame


def _kind_of(number: Any) -> type:
    if isinstance(number, bool | np.bool_):
        return bool
    return int if isinstance(number, Integral) else float
