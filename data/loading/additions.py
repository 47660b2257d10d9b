"""This module adds members, series and watched symbols to `Bars`. It does the work of their `with_...` methods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from data.bars import Bars, WatchSources
from data.columns import symbol_key
from data.history import Finding, Histories, History, Provenance, some
from data.loading.histories import load_histories, raise_for
from data.members import MembersSource
from data.options import Keywords, Options
from data.quality.alignment import line_up, notes_for
from data.readers.files.frames import read_frames
from data.readers.members import read_members
from data.readers.series import named_sources, read_all_series
from data.series.table import SeriesSources
from data.timeline import PandasTable, Timeline
from sinnbot_runtime.errors import InputError

_ABOUT_FILLS = ("closes only", "no open")  # kinds of note that do not concern a symbol which is only watched
_WEEK = np.timedelta64(7, "D")


def with_members(bars: Bars, source: MembersSource) -> Bars:
    """Return the bars with `members` set from a list, and with notes on the symbols that only one of the two has."""
    members = read_members(source, bars.spelling.get("date_order"))
    membership = members.at(bars.times, bars.symbols)
    if not membership.any():
        raise InputError(
            f"{members.source} makes none of the symbols ({some(bars.symbols)}) a member "
            f"between {bars.label(0)} and {bars.label(-1)}."
        )
    messages = []
    if missing := members.without_prices(bars.times, bars.universe.symbols):
        messages.append(f"Members: {len(missing):,} without prices, and so left out: {some(missing)}.")
    if never := [bars.symbols[j] for j in np.flatnonzero(~membership.any(axis=0))]:
        messages.append(f"Members: {len(never):,} of the symbols never are, and go untraded: {some(never)}.")
    notes = [Finding("members", message) for message in messages]
    notes += [note for note in bars.notes if note.kind != "members"]
    universe = None if bars.universe is bars else with_members(bars.universe, members)
    return replace(bars, membership=membership, notes=tuple(notes), _universe=universe)


def with_series(bars: Bars, series: SeriesSources, options: Options) -> Bars:
    """Read some series and return the bars with them. A new series replaces an old one of the same name."""
    sources = named_sources(series)
    if not sources:
        return bars
    added, messages = read_all_series(sources, bars.universe.symbols, bars.timeline, options)
    names = set(map(str.casefold, added))
    kept = {name: each for name, each in bars.observations.items() if name.casefold() not in names}
    notes = [Finding("series", message) for message in messages]
    return bars.seeing(observations=kept | added, notes=(*notes, *bars.notes))


def with_watched(bars: Bars, watch: WatchSources, keywords: Keywords) -> Bars:
    """Return the bars with more watched symbols. A symbol that was traded and is now watched is no longer traded.

    `keywords` are those of `load_histories`.
    """
    histories = _watched_histories(bars.universe, watch, keywords)
    if not histories:
        return bars
    keys = set(map(symbol_key, histories))
    unwatched = [symbol for symbol in bars.universe.symbols if symbol_key(symbol) not in keys]
    traded = set(bars.symbols).intersection(unwatched)
    if not traded:
        raise InputError(
            f"A watched symbol is not traded, so watching {some(list(histories))} leaves nothing to trade. "
            f'A strategy can read a traded one as bars["{bars.symbols[0]}"].'
        )
    rest = bars.universe.only(unwatched)
    if rest.symbols != bars.universe.symbols:  # a watched symbol adds no rows
        rest = rest.rows(np.flatnonzero(~np.isnan(rest.traded.close).all(axis=1)))
    histories = lined_up(histories, rest.timeline, keywords.get("dated_at"))
    notes = [
        note for note in notes_for(histories) if note.kind not in _ABOUT_FILLS and note.message not in rest.warnings
    ]
    rest = rest.seeing(watched_histories={**rest.watched_histories, **histories}, notes=(*rest.notes, *notes))
    return rest if bars.universe is bars else rest.trading(traded)


def _watched_histories(loaded: Bars, watch: WatchSources, keywords: Keywords) -> Histories:
    """Return the history of each symbol to watch. A source that names one of the `loaded` symbols is not read again."""
    if isinstance(watch, Bars):
        return _histories_in(watch, watch.symbols)
    if isinstance(watch, Mapping):
        return read_frames(watch, Options.among(keywords))
    if isinstance(watch, PandasTable):
        raise InputError('A watched frame needs its symbol: write watch={"SPY": frame}.')
    sources: list[Any] = list(watch) if isinstance(watch, Iterable) and not isinstance(watch, str) else [watch]
    at_hand = [source for source in sources if isinstance(source, str) and source in loaded.symbols]
    others = [source for source in sources if not isinstance(source, str) or source not in at_hand]
    histories, failures = load_histories(*others, **keywords) if others else ({}, {})
    raise_for(failures)
    return {**histories, **_histories_in(loaded, at_hand)}


def _histories_in(bars: Bars, symbols: Iterable[str]) -> Histories:
    """Take the histories of some symbols out of `bars`, each marked as being in UTC if the bars are."""
    provenance = Provenance(in_utc=bars.timeline.in_utc)
    return {symbol: replace(bars.history(symbol), provenance=provenance) for symbol in symbols}


def lined_up(watched: Histories, timeline: Timeline, dated_at: str | None) -> dict[str, History]:
    """Return watched histories, dated so that no bar is seen too early beside the traded bars on `timeline`.

    Each is lined up with the traded rows by the rules that hold among traded symbols. A history that has no bars on
    those dates, or is intraday when they are not, is refused.
    """
    traded = replace(History.of(timeline.times, 1.0), provenance=Provenance(in_utc=timeline.in_utc, lined_up=True))
    days = replace(History.of(np.unique(timeline.days), 1.0), provenance=Provenance(lined_up=True))
    dated = {}
    for symbol, history in watched.items():
        if history.intraday and not timeline.intraday:
            raise InputError(f"{symbol} has intraday bars, and the traded ones are not. Watch its daily bars.")
        rows = days if timeline.intraday and not history.intraday else traded
        dated[symbol] = line_up({"the traded symbols": rows, symbol: history}, dated_at)[symbol]
        if not len(history) or history.times[0] > timeline.times[-1] or history.times[-1] < timeline.days[0] - _WEEK:
            raise InputError(f"The watched symbol {symbol} has no bars on the dates of the traded ones.")
    return dated
