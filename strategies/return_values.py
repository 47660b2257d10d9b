"""This module checks the value that a strategy function returned, and converts it to a `Plan` for the engine."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.arrays import FLOAT, as_numbers
from strategies.context import StrategyCall
from strategies.stepping.purity import check_purity
from strategies.stepping.signals import PerBar, Signals
from strategies.targets import Plan, gross_weight, members_only


def plan_of(answer: Any, call: StrategyCall, strategy: str) -> Plan:
    """Return the `Plan` for a strategy's return value `answer`, or raise `InputError` if the value is unusable.

    The value may be an array or a DataFrame of target weights, or the result of `per_bar`. `call` holds the bars and
    the rows on which the strategy asked to rebalance. `strategy` is the strategy's name, for error messages.
    """
    bars = call.bars
    if type(answer) is PerBar:
        signals = _as_signals(answer, bars, strategy)
        return Plan(members_only(signals.readiness(), bars), signals=signals)
    if type(answer) is not np.ndarray or answer.dtype is not FLOAT:  # the usual case must be quick, for sweeps
        answer = _as_array(answer, bars, strategy)
    if answer.shape != bars.traded.close.shape:
        answer = _expand_column(answer, bars, strategy)
    targets = np.asfortranarray(answer)
    if bars.membership is None:
        return Plan(targets, call.rebalance_rows)
    return Plan(members_only(targets, bars), call.rebalance_rows, gross_asked=gross_weight(targets, bars))


def with_symbol_signals_as_rows(answer: PerBar, shorter: PerBar, symbols: int) -> PerBar:
    """Return `answer` with each signal that has one value a symbol made a row, so it is not taken for one value a bar.

    The two look alike when there are as many bars as symbols. `shorter` is the same strategy's answer on one bar fewer,
    in which only a signal with one value a symbol has kept its length.
    """
    by_symbol = [name for name, values in shorter.named.items() if np.shape(values) == (symbols,)]
    rows = {name: np.asarray(answer.named[name])[None] for name in by_symbol}
    return PerBar(answer.step, {**answer.named, **rows})


def _expand_column(answer: Matrix, bars: Bars, strategy: str) -> Matrix:
    """Turn a single column of targets into a `time × symbol` array, or raise `InputError` for any other shape."""
    if answer.shape == (len(bars), 1) and bars.watched_histories:  # a watched symbol's signal, for every symbol
        return np.repeat(answer, len(bars.symbols), axis=1)
    if answer.shape == (len(bars),) and len(bars.symbols) == 1:
        return answer[:, None]
    raise InputError(
        f"{strategy} returned shape {answer.shape}, but it must return {bars.traded.close.shape}: "
        "one row per bar and one column per symbol."
    )


def _as_signals(per_bar: PerBar, bars: Bars, strategy: str) -> Signals:
    """Check the step function and the keywords that a strategy gave to `per_bar`, and pack them for the engine.

    A keyword that is a single number stays a number. Every other keyword is broadcast to `time × symbol`.
    """
    numbers = {name: value for name, value in per_bar.named.items() if isinstance(value, Real | np.bool_)}
    series = {name: value for name, value in per_bar.named.items() if name not in numbers}
    shape = bars.traded.shape
    rows, symbols = shape
    arrays = np.empty((len(series), symbols, rows))
    for array, (name, values) in zip(arrays, series.items(), strict=True):
        if isinstance(values, pd.DataFrame):
            values = _align_frame(values, bars, strategy)
        values = as_numbers(values, f"{strategy}: the signal {name} must be real numbers")
        if values.shape == (rows,):  # one value for each row, which applies to every symbol
            values = values[:, None]
        if values.shape not in (shape, (symbols,), (rows, 1), (1, symbols), ()):
            raise InputError(f"{strategy}: the signal {name} has shape {values.shape}, but the bars have {shape}.")
        array.T[:] = values
    fields: list[tuple[str, type]] = [
        (name, bool if getattr(values, "dtype", None) == np.bool_ else float) for name, values in series.items()
    ]
    fields += [(name, _number_type(value)) for name, value in numbers.items()]
    fingerprint = check_purity(per_bar.step, strategy)
    return Signals(strategy, per_bar.step, fingerprint, tuple(fields), arrays, tuple(map(float, numbers.values())))


def _as_array(answer: Any, bars: Bars, strategy: str) -> Matrix:
    """Convert the targets that a strategy returned to an array of floats. A DataFrame is matched by its labels."""
    if answer is None:
        raise InputError(f"{strategy} returned nothing. It must return an array of target weights, or per_bar(...).")
    if isinstance(answer, pd.DataFrame | pd.Series):
        answer = _align_frame(pd.DataFrame(answer), bars, strategy)
    return as_numbers(answer, f"{strategy} must return real numbers")


def _align_frame(frame: pd.DataFrame, bars: Bars, strategy: str) -> pd.DataFrame:
    """Return a strategy's DataFrame with its columns in the order of `bars.symbols` and its rows in order of time.

    Rows and columns that are merely numbered are taken to be in that order already. Labels that name other symbols or
    other times raise `InputError`.
    """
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


def _number_type(number: Any) -> type:
    """Return the Python type (bool, int or float) in which a step function receives a number given to `per_bar`."""
    if isinstance(number, bool | np.bool_):
        return bool
    return int if isinstance(number, Integral) else float
