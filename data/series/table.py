"""`bars.series`: every series on the rows and symbols of some bars."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.history import TIME, Floats, History, Times, rows_at, some
from data.series.observations import MARKET, NEVER, Observations, SymbolObservations
from data.timeline import Timeline
from sinnbot_runtime.errors import InputError, unknown_name_error

SeriesSources = Mapping[str, Any] | Iterable[str]  # `{name: source}`, or the texts `NAME=FILE` of the command line

_TRUSTED = "The column {} is trusted to be known by its own bar's close. No check can tell if it holds later news."


class SeriesTable(Mapping[str, Floats]):
    """Each is a read-only `time × symbol` array, made when it is first asked for. The case of a name does not count.

    A row holds the last value known by its close, and NaN before the first. Events are 1 on their row, and else 0.
    """

    def __init__(self, observations: Mapping[str, Observations], timeline: Timeline, symbols: Sequence[str]) -> None:
        self._observations, self._timeline, self._symbols = observations, timeline, symbols
        self._names = {name.casefold(): name for name in observations}
        self._made: dict[tuple[str, str], NDArray[Any]] = {}

    def __getitem__(self, name: str) -> Floats:
        if self.source_of(name).events:
            return self.arrivals(name)
        return self._array(name, Observations.latest, np.float64(np.nan))

    def arrivals(self, name: str) -> Floats:
        """1 on the rows on which a new value or event became known, and 0 on the others."""
        return self._array(name, Observations.arrivals, np.float64(0))

    def upcoming(self, name: str) -> Times:
        """The date of the next event that is known, which may be the row's own; NaT if none is."""
        if not self.source_of(name).ahead:
            raise InputError(
                f"The dates of {name} are not declared as known in advance. If they were, say for how many days, "
                f"as in --series {name}=FILE,ahead=14."
            )
        days = self._array(name, Observations.upcoming, NEVER)
        return np.where(days == NEVER, np.array("NaT", TIME), days)

    def doubts(self) -> list[str]:
        """What had to be taken on trust about those that were read."""
        return list(
            dict.fromkeys(each.doubt for name, each in self._observations.items() if each.doubt and self.was_read(name))
        )

    def was_read(self, name: str) -> bool:
        return any(name.casefold() == read for read, _ in self._made)

    def __contains__(self, name: object) -> bool:
        return str(name).casefold() in self._names

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self._observations)

    def __len__(self) -> int:
        return len(self._observations)

    def __repr__(self) -> str:
        return f"<Series: {some(list(self)) or 'none'}>"

    def source_of(self, name: str) -> Observations:
        if name in self:
            return self._observations[self._names[str(name).casefold()]]
        if columns := [each for each in self if each.casefold().startswith(f"{name}.".casefold())]:
            raise InputError(f"The series {name} has several columns. Ask for one of {some(columns)}.")
        raise InputError(f"{unknown_name_error('series', str(name), self)} Give one with --series {name}=FILE.")

    def _array(
        self, name: str, make: Callable[[Observations, SymbolObservations, Timeline], Any], nothing: Any
    ) -> NDArray[Any]:
        observations, key = self.source_of(name), (str(name).casefold(), make.__name__)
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


def extra_columns(histories: Mapping[str, History]) -> dict[str, Observations]:
    """The numbers that price files have beside their prices, as series. Each is named as it is first written."""
    names: dict[str, str] = {}
    records: dict[str, dict[str, SymbolObservations]] = {}
    for symbol, history in histories.items():
        for name, (times, values) in history.extras.items():
            # Its bar may since have been dated at the end of its week, or left out. Then it waits for the next.
            bars = rows_at(history.times, times)
            kept = bars < len(history)
            record = SymbolObservations.of(history.times[bars[kept]], values[kept])
            records.setdefault(names.setdefault(name.casefold(), name), {})[symbol] = record
    return {
        name: Observations(each, delay=0, in_prices=True, doubt=_TRUSTED.format(name)) for name, each in records.items()
    }
