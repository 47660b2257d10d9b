"""From the names that a user gives to bars."""

import functools
from pathlib import Path
from typing import Any

from data.bars import Bars, WatchSources
from data.loading import cache
from data.loading.histories import SAMPLE_NOTE, find, left_out, load_histories, raise_for
from data.members import MembersSource, read_members
from data.options import Options
from data.quality.alignment import line_up, warnings_for
from data.readers.files.names import Source
from data.readers.series import SeriesSources, named_sources
from sinnbot_runtime.progress import report


def load(
    *sources: Source,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
    **keywords: Any,
) -> Bars:
    """Bars from files, folders and tickers, sorted by symbol. With no source, the built-in sample.

    `members`, `series` and `watch` are as in `Bars.with_members`, `with_series` and `with_watched`. The other
    keywords are those of `load_histories`. A dead file in a folder is left out with a warning. If any other symbol
    cannot be had, it raises InputError.
    """
    options = Options.among(keywords)
    listed = None if members is None else read_members(members, options.date_order)
    named = {} if series is None else named_sources(series)
    if keywords.get("progress") is None:
        keywords["progress"] = functools.partial(report, "Reading prices")
    tables = [each.path for each in named.values() if each.path] + ([Path(listed.source)] if listed else [])
    bars = _recalled_or_read(sources, tables, keywords)
    if watch is not None:
        bars = bars.with_watched(watch, **keywords)
    bars = bars.with_series(named, **options.keywords())
    return bars if listed is None else bars.with_members(listed)


def _recalled_or_read(sources: tuple[Source, ...], tables: list[Path], keywords: dict[str, Any]) -> Bars:
    """Only large files are cached. A ticker's bars change with the time, and have their own store."""
    found = find(sources, tables)
    is_large = sum(file.text_size for file in found.files) >= cache.SMALLEST
    if found.tickers or found.errors or not is_large:
        return _read(sources, tables, keywords)
    places = [(str(source), Path(source).absolute()) for source in sources]  # warnings name files as the user does
    entry = cache.CacheEntry((places, Options.among(keywords), sorted(keywords)))
    bars: Bars | None = entry.recall(found.files)
    if bars is None:
        bars = _read(sources, tables, keywords | {"on_read": entry.note})
        entry.keep(bars)
    return bars


def _read(sources: tuple[Source, ...], tables: list[Path], keywords: dict[str, Any]) -> Bars:
    histories, failures = load_histories(*sources, passing_over=tables, **keywords)
    raise_for(failures)
    histories = line_up(histories, keywords.get("dated_at"))
    warnings = [*left_out(failures), *warnings_for(histories)] if sources else [SAMPLE_NOTE]
    return Bars.taking(histories, warnings)
