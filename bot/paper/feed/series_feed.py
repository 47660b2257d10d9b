"""The series and watched symbols of a config: reading them, and saying which have gone stale."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from bot.paper.config.reading import Config
from bot.paper.feed.interface import Update
from bot.paper.store.bars import Archive
from bot.paper.store.series_archive import Outside
from data.bars import Bars
from data.columns import symbol_key
from data.feeds import VendorError
from data.history import History, label
from data.loading.histories import Loaded
from data.options import Options
from data.readers.series import read_all_series
from data.series.observations import Observations, staleness
from data.series.table import extra_columns
from data.series.watched import first_rows, lined_up
from data.timeline import Timeline
from sinnbot_runtime.errors import InputError


class OutsideFeed:
    """One that cannot be read is a problem, and holds up neither the others nor the bars."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.watched: dict[str, History] = {}
        self._watch_failures: dict[str, InputError] = {}
        self._failures: dict[str, str] = {}
        self._fresh: Outside | None = None

    @property
    def tickers(self) -> list[str]:
        return [source for source in self._config.watch if isinstance(source, str)]

    @property
    def may_pass(self) -> bool:
        """Whether a watched ticker failed in a way that is worth another try."""
        return any(isinstance(error, VendorError) and error.may_pass for error in self._watch_failures.values())

    def take_watched(self, histories: dict[str, History], load: Callable[[list[Path | str]], Loaded]) -> None:
        """Load the watched symbols, and take any of them out of the `histories` that are to be traded."""
        self.watched = {name: histories[name] for name in self.tickers if name in histories}
        self._watch_failures, self._fresh = {}, None
        if others := [source for source in self._config.watch if source not in self.watched]:
            loaded = load(others)
            self.watched |= loaded.histories
            self._watch_failures = loaded.failures
        keys = set(map(symbol_key, self.watched))
        for symbol in [symbol for symbol in histories if symbol_key(symbol) in keys]:
            del histories[symbol]

    def add_to(self, update: Update, archive: Archive, traded: Mapping[str, History]) -> None:
        """They are kept together with new bars, because only those can see anything new in them."""
        if self._fresh is None or update.new:
            self._fresh = self._read(traded)
        if update.new or (archive.bars and archive.outside.has_other_names(self._fresh)):
            update.outside = self._fresh
        update.problems |= {f"series {name}": why for name, why in archive.outside.refusals(self._fresh).items()}

    def problems(self, bars: Bars, should_have: Callable[[str], bool]) -> dict[str, str]:
        """`should_have` says whether a watched symbol's market was open for the newest row."""
        today, problems, told = bars.timeline.days[-1], {}, set()
        for name, series in bars.observations.items():
            if not series.in_prices and series.source not in told and (behind := staleness(series, today)):
                told.add(series.source)  # once for all of a file's columns
                problems[f"series {name}"] = f"It is stale: it {behind}, and strategies still see that value."
        for symbol, history in bars.watched_histories.items():
            if len(history) and _is_late(history, bars.timeline) and should_have(symbol):
                problems[f"watched {symbol}"] = f"It is stale: its last bar was seen on {label(history.times[-1])}."
        return problems | self._failures

    def _read(self, traded: Mapping[str, History]) -> Outside:
        options = Options(**self._config.reading)
        longest = max(traded.values(), key=len)
        timeline = Timeline(longest.times, longest.intraday, longest.provenance.in_utc)
        series: dict[str, Observations] = extra_columns(traded)
        watched: dict[str, History] = {}
        self._failures = {f"watched {name}": str(error) for name, error in self._watch_failures.items()}
        for name, source in self._config.series.items():
            try:
                series |= read_all_series({name: source}, list(traded), timeline, options)[0]
            except InputError as error:
                self._failures[f"series {name}"] = str(error)
        for symbol, history in self.watched.items():
            try:
                watched |= lined_up({symbol: history}, timeline, options.dated_at)
            except InputError as error:
                self._failures[f"watched {symbol}"] = str(error)
        return Outside(series, watched, not self._failures)


def _is_late(history: History, timeline: Timeline) -> bool:
    """Slower bars than the traded ones are late only after the longest of their recent gaps."""
    rows = first_rows(history[-10:], timeline)
    usual_gap = np.diff(rows).max(initial=1) if history.interval != "daily" or timeline.intraday else 1
    return bool(len(timeline.times) - 1 - rows[-1] >= usual_gap)
