"""This module makes `Bars` from the files, tickers or frames that a user gives."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.bars import Bars, WatchSources
from data.feeds import Source
from data.history import Finding
from data.loading import cache
from data.loading.additions import with_members, with_series, with_watched
from data.loading.histories import SAMPLE_NOTE, left_out, load_histories, raise_for, resolve_all
from data.members import MembersSource
from data.options import Keywords, Options
from data.quality.alignment import line_up, warnings_for
from data.quality.cleaning import check_chosen_columns
from data.readers.files.frames import read_frames
from data.readers.members import read_members
from data.readers.series import SeriesSources, named_sources
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.progress import report


def load(
    *sources: Source,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
    passing_over: Iterable[Source] = (),
    **keywords: Any,
) -> Bars:
    """Load bars from files, folders and tickers, sorted by symbol. With no source, load the built-in sample.

    `members`, `series` and `watch` are as in `Bars.with_members`, `with_series` and `with_watched`. Their files are not
    read as prices if they lie in a source's folder, and nor are the files `passing_over`. The other keywords are those
    of `load_histories`. A file in a folder that has no usable bar is left out with a warning. If any other symbol
    cannot be loaded, InputError is raised.
    """
    listed = None if members is None else read_members(members, keywords.get("date_order"))
    named = {} if series is None else named_sources(series)
    if keywords.get("progress") is None:
        keywords["progress"] = functools.partial(report, "Reading prices")
    tables = [each.path for each in named.values() if each.path] + ([Path(listed.source)] if listed else [])
    tables += map(Path, passing_over)
    return _with_additions(_recalled_or_read(sources, tables, keywords), listed, named, watch, keywords)


def from_frames(
    frames: object,
    members: MembersSource | None,
    series: SeriesSources | None,
    watch: WatchSources | None,
    **keywords: Any,
) -> Bars:
    """Do the work of `Bars.from_frames`: read and check one frame for each symbol, as if each were a file."""
    if not isinstance(frames, Mapping):
        raise InputError(
            f"Expected {{symbol: frame}}, not a {type(frames).__name__}. "
            "For a frame with one column of closes per symbol, pass dict(frame)."
        )
    options = Options(**keywords)
    histories = read_frames(frames, options)
    check_chosen_columns(histories, options)
    histories = line_up(histories, options.dated_at)
    return _with_additions(Bars.taking(histories, warnings_for(histories)), members, series, watch, keywords)


def _with_additions(
    bars: Bars,
    members: MembersSource | None,
    series: SeriesSources | None,
    watch: WatchSources | None,
    keywords: Keywords,
) -> Bars:
    """Add the members, series and watched symbols, if given. Watching comes first, because it can remove rows."""
    options = Options.among(keywords)
    bars = replace(bars, spelling={"date_order": options.date_order, "decimal": options.decimal})
    if watch is not None:
        bars = with_watched(bars, watch, keywords)
    if series is not None:
        bars = with_series(bars, series, options)
    return bars if members is None else with_members(bars, members)


def _recalled_or_read(sources: tuple[Source, ...], tables: list[Path], keywords: Keywords) -> Bars:
    """Return the sources' bars from the cache if it has them, and otherwise read them.

    Only large files are cached. A ticker's bars change with time, and have their own store. `tables` are the run's
    other files, such as series and members, which are not read as prices.
    """
    found = resolve_all(sources, tables)
    is_large = sum(file.text_size for file in found.files.values()) >= cache.SMALLEST
    if found.tickers or found.errors or not is_large:
        return _read(sources, tables, keywords)
    places = [(str(source), Path(source).absolute()) for source in sources]  # warnings name files as the user does
    entry = cache.CacheEntry((places, Options.among(keywords), sorted(keywords)))
    bars: Bars | None = entry.recall(found.files.values())
    if bars is None:
        bars = _read(sources, tables, keywords | {"on_read": entry.note})
        entry.keep(bars)
    return bars


def _read(sources: tuple[Source, ...], tables: list[Path], keywords: Keywords) -> Bars:
    """Read and check the sources, and put them on one timeline. The files in `tables` are not read as prices."""
    histories, failures = load_histories(*sources, passing_over=tables, **keywords)
    raise_for(failures)
    histories = line_up(histories, keywords.get("dated_at"))
    if not sources:
        return replace(Bars.taking(histories), notes=(Finding("sample", SAMPLE_NOTE),))
    return Bars.taking(histories, [*left_out(failures), *warnings_for(histories)])
