"""The daemon reads its config's series and watched symbols here. Strategies see them, but they are not traded."""

from collections.abc import Callable

import numpy as np

from bot.paper.config.reading import Config
from bot.paper.feed.interface import Histories, Problems, Update
from bot.paper.feed.roster import Sources, tickers_among
from bot.paper.feed.timetable import Timetable, newest_row
from bot.paper.store.bars import Archive
from bot.paper.store.series_archive import SeriesAndWatched
from data.bars import Bars
from data.columns import symbol_key
from data.history import History, label
from data.loading.additions import lined_up
from data.loading.histories import Loaded
from data.options import Options
from data.readers.series import read_all_series
from data.series.observations import staleness
from data.series.table import extra_columns
from data.series.watched import first_rows
from data.timeline import Timeline
from sinnbot_runtime.errors import InputError


class SeriesFeed:
    """The series and watched symbols of a config. One that cannot be read is a problem, but holds up nothing else."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.tickers = tickers_among(config.watch)
        self.watched: Histories = {}
        self.watch_failures: dict[str, InputError] = {}
        self._problems: Problems = {}
        self._fresh: SeriesAndWatched | None = None  # the latest copies, lined up with the traded bars

    def take_watched(self, histories: Histories, read: Callable[[Sources], Loaded]) -> Histories:
        """Get the watched symbols from `histories` or else through `read`, and return the histories left to trade."""
        self.watched = {name: histories[name] for name in self.tickers if name in histories}
        others, self.watch_failures = read([source for source in self._config.watch if source not in self.watched])
        self.watched |= others
        self._fresh = None
        keys = set(map(symbol_key, self.watched))
        return {symbol: history for symbol, history in histories.items() if symbol_key(symbol) not in keys}

    def add_to(self, update: Update, archive: Archive, traded: Histories) -> None:
        """Put the series and watched symbols into an update that has new bars, or if their names have changed.

        Otherwise they need not be stored, because only a new bar can see a new value.
        """
        if self._fresh is None or update.new:
            self._fresh = self._read(traded)
        if update.new or (archive.bars and archive.series.has_other_names(self._fresh)):
            update.series = self._fresh
        update.problems |= {f"series {name}": why for name, why in archive.series.refusals(self._fresh).items()}

    def problems(self, bars: Bars, timetable: Timetable) -> Problems:
        """Return a problem for each series or watched symbol that is stale on the newest row, or could not be read."""
        problems = {}
        reported_files = set()  # A file with several columns is reported once.
        for name, series in bars.observations.items():
            is_own_file = not series.in_prices and series.source not in reported_files
            if is_own_file and (behind := staleness(series, bars.timeline.days[-1])):
                reported_files.add(series.source)
                problems[f"series {name}"] = f"It is stale: it {behind}, and strategies still see that value."
        for symbol, history in bars.watched_histories.items():
            if history and _is_late(history, bars.timeline) and timetable.trades_on(symbol, newest_row(bars)):
                problems[f"watched {symbol}"] = f"It is stale: its last bar was seen on {label(history.times[-1])}."
        return problems | self._problems

    def _read(self, traded: Histories) -> SeriesAndWatched:
        """Read the series, and line the watched symbols up with the traded bars. Each failure is kept as a problem."""
        options = Options(**self._config.reading)
        longest = max(traded.values(), key=len)
        timeline = Timeline(longest.times, longest.intraday, longest.provenance.in_utc)
        series = extra_columns(traded)
        watched: Histories = {}
        self._problems = {f"watched {name}": str(error) for name, error in self.watch_failures.items()}
        for name, source in self._config.series.items():
            try:
                series |= read_all_series({name: source}, list(traded), timeline, options)[0]
            except InputError as error:
                self._problems[f"series {name}"] = str(error)
        for symbol, history in self.watched.items():
            try:
                watched |= lined_up({symbol: history}, timeline, options.dated_at)
            except InputError as error:
                self._problems[f"watched {symbol}"] = str(error)
        return SeriesAndWatched(series, watched, not self._problems)


def _is_late(history: History, timeline: Timeline) -> bool:
    """Whether a watched symbol should have had another bar by the last row of the traded bars' timeline.

    A symbol with slower bars than the traded ones is late only after the longest of its recent gaps.
    """
    rows = first_rows(history[-10:], timeline)
    usual_gap = np.diff(rows).max(initial=1) if history.interval != "daily" or timeline.intraday else 1
    return bool(len(timeline.times) - 1 - rows[-1] >= usual_gap)
