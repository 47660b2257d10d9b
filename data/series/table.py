"""This module provides `bars.series`, which lays each series out on the rows and symbols of some bars."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.history import TIME, Floats, Histories, Times, rows_at, some
from data.series.observations import MARKET, NEVER, Observations, SymbolObservations
from data.timeline import Timeline
from sinnbot_runtime.errors import InputError, unknown_name_error

SeriesSources = Mapping[str, Any] | Iterable[str]  # `{name: source}`, or the texts `NAME=FILE` of the command line

_TRUSTED = "The column {} is trusted to be known by its own bar's close. No check can tell if it holds later news."


class SeriesTable(Mapping[str, Floats]):
    """The series of some bars by name, in any case. Each is a read-only `time × symbol` array, made on first use.

    A row holds the last value known by its close, and NaN before the first. A series of events is 1 on the row on which
    an event becomes known, and 0 elsewhere.
    """

    def __init__(self, observations: Mapping[str, Observations], timeline: Timeline, symbols: Sequence[str]) -> None:
        self._observations = observations
        self._timeline = timeline
        self._symbols = symbols
        self._names = {name.casefold(): name for name in observations}
        self._made: dict[tuple[str, str], NDArray[Any]] = {}  # the arrays so far, by series and kind of array

    def __getitem__(self, name: str) -> Floats:
        if self.source_of(name).events:
            return self.arrivals(name)
        return self._array(name, Observations.latest, np.nan)

    def arrivals(self, name: str) -> Floats:
        """Return 1 on the rows on which a new value or event became known, and 0 on the other rows."""
        return self._array(name, Observations.arrivals, 0.0)

    def upcoming(self, name: str) -> Times:
        """Return for each row and symbol the date of the next announced event, which may be today, or NaT if none."""
        if not self.source_of(name).ahead:
            raise InputError(
                f"The dates of {name} are not declared as known in advance. If they were, say for how many days, "
                f"as in --series {name}=FILE,ahead=14."
            )
        days = self._array(name, Observations.upcoming, NEVER)
        return np.where(days == NEVER, np.array("NaT", TIME), days)

    def doubts(self) -> list[str]:
        """Return the warnings that a value may be seen too soon, for the series that have been read so far."""
        return list(
            dict.fromkeys(each.doubt for name, each in self._observations.items() if each.doubt and self.was_read(name))
        )

    def was_read(self, name: str) -> bool:
        """Whether any array has been asked for from this series, which shows that a strategy uses it."""
        return any(name.casefold() == read for read, _ in self._made)

    def __contains__(self, name: object) -> bool:
        return str(name).casefold() in self._names

    def get(self, name: str, default: Any = None) -> Any:
        """Return a series, or `default`. `Mapping.get` would not do, because an unknown name raises no KeyError."""
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self._observations)

    def __len__(self) -> int:
        return len(self._observations)

    def __repr__(self) -> str:
        return f"<Series: {some(list(self)) or 'none'}>"

    def source_of(self, name: str) -> Observations:
        """Return the observations that a series is made from. The error for an unknown name says how to give one."""
        if name in self:
            return self._observations[self._names[str(name).casefold()]]
        if columns := [each for each in self if each.casefold().startswith(f"{name}.".casefold())]:
            raise InputError(f"The series {name} has several columns. Ask for one of {some(columns)}.")
        raise InputError(f"{unknown_name_error('series', str(name), self)} Give one with --series {name}=FILE.")

    def _array(
        self, name: str, make: Callable[[Observations, SymbolObservations, Timeline], Any], nothing: Any
    ) -> NDArray[Any]:
        """Return the `time × symbol` array whose columns `make` computes from a series. It is computed only once.

        The column of a symbol without observations is filled with `nothing`.
        """
        observations = self.source_of(name)
        key = str(name).casefold(), make.__name__
        if key not in self._made:
            array = np.full((len(self._timeline.times), len(self._symbols)), nothing, order="F")
            if MARKET in observations.records:
                array[:] = make(observations, observations.records[MARKET], self._timeline)[:, None]
            for j, symbol in enumerate(self._symbols):
                if symbol in observations.records:
                    array[:, j] = make(observations, observations.records[symbol], self._timeline)
            array.flags.writeable = False
            self._made[key] = array
        return self._made[key]


def extra_columns(histories: Histories) -> dict[str, Observations]:
    """Turn the price files' extra columns of numbers into series.

    Columns whose names differ only in case are one series, named as it is first written.
    """
    names: dict[str, str] = {}
    records: dict[str, dict[str, SymbolObservations]] = {}
    for symbol, history in histories.items():
        for name, (times, values) in history.extras.items():
            # A value's bar may have been moved to the end of its week, or left out. The value goes to the next bar.
            bars = rows_at(history.times, times)
            kept = bars < len(history)
            record = SymbolObservations.of(history.times[bars[kept]], values[kept])
            records.setdefault(names.setdefault(name.casefold(), name), {})[symbol] = record
    return {
        name: Observations(each, delay=0, in_prices=True, doubt=_TRUSTED.format(name)) for name, each in records.items()
    }
