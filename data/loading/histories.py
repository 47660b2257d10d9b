"""This module loads a `History` for each symbol in the files, folders and tickers that a user names."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data.feeds import YAHOO, Sleep, Source, feed_named, minutes_in
from data.history import History, NoPricesError, some
from data.options import Options
from data.quality.cleaning import check_chosen_columns, history_of
from data.quality.screening import screen
from data.readers.alpaca.batch import AlpacaBatch
from data.readers.files.disk import MAX_BYTES, THREADS, File, files_in, stem
from data.readers.files.names import resolve
from data.readers.files.prices import SymbolBars, read_prices
from data.readers.vendors.store import Store
from data.readers.yahoo.batch import YahooBatch
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError

SAMPLE = Path(__file__).parents[1] / "sample" / "stocks.csv.gz"
SAMPLE_NOTE = "Using the built-in sample: five US stocks, 2000 to 2013. Name files or tickers to use others."
_ARRAY_BYTES = 0.5  # the memory that the arrays of `Bars` take for each byte of text

Progress = Callable[[int, int], object]
Observer = Callable[[File, memoryview], object]
Failures = dict[str, InputError]  # by symbol; by stem for a file that could not be read at all
_Parsed = list[SymbolBars] | InputError
_Outcomes = list[tuple[str, History | InputError]]


class Loaded(NamedTuple):
    """The result of `load_histories`: the symbols that were loaded, and an error for each of the others."""

    histories: dict[str, History]  # sorted by symbol
    failures: Failures


class ResolvedSources(NamedTuple):
    """The files and tickers that a user's sources stand for."""

    files: dict[Path, File]  # by absolute path, so that a file which several sources name is read once
    groups: list[list[Path]]  # the keys of each source's `files`
    tickers: list[str]
    errors: _Outcomes  # of the sources that are neither files nor tickers


class LeftOut(InputError):
    """A file or symbol has no usable prices, but the rest of its source has. It gets a warning, and the run goes on."""


def load_histories(
    *sources: Source,
    progress: Progress | None = None,
    now: datetime | None = None,
    session: Any = None,
    sleep: Sleep = time.sleep,
    full: bool = False,
    store: Store | None = None,
    passing_over: Iterable[Path] = (),
    on_read: Observer | None = None,
    **options: Any,
) -> Loaded:
    """Load each symbol's history, or the error that prevents it. One bad symbol does not lose the others.

    `options` are the fields of `data.options.Options`, and settle ambiguous files. `progress(done, total)` counts files
    and tickers. `passing_over` are files that hold no prices to trade, such as a series, though they may lie in a
    source's folder. `on_read(file, content)` is called with each file's bytes.

    The other keywords are for tickers. `now` has a zone, and decides which bars are finished. `session` is the HTTP
    session for yfinance, and `sleep` pauses between attempts. `full` fetches all of history again. `store` replaces the
    price store that the feed and the interval name.
    """
    given = Options(**options)
    now = now or datetime.now(UTC)
    if now.tzinfo is None:
        raise InputError(f"The time {now} needs a zone.")
    files, groups, tickers, outcomes = resolve_all(sources or [SAMPLE], passing_over)
    total = len(files) + len(tickers)
    by_file = {}
    for path, in_file in zip(files, _read_all(files.values(), given, on_read), strict=True):
        by_file[path] = in_file
        if progress:
            progress(len(by_file), total)
    outcomes += _marking_left_out(groups, by_file)
    store = store or Store(feed_named(given.feed), minutes_in(given.interval))
    if store.feed is YAHOO:
        fetched = YahooBatch(store, now, sleep, full, session).fetch_all(tickers)
    else:
        fetched = AlpacaBatch(store, now.astimezone(UTC), sleep, full).fetch_all(tickers)
    for done, (ticker, outcome) in enumerate(fetched, start=len(files) + 1):
        outcomes.append((ticker, screen(outcome, given.events) if isinstance(outcome, History) else outcome))
        if progress:
            progress(done, total)
    loaded = _by_symbol(outcomes)
    if all(isinstance(error, LeftOut) for error in loaded.failures.values()):
        check_chosen_columns(loaded.histories, given)
    return loaded


def raise_for(failures: Failures) -> None:
    """Raise one error for all the symbols that could not be loaded, unless each of them is merely `LeftOut`."""
    errors = {name: error for name, error in failures.items() if not isinstance(error, LeftOut)}
    if errors:
        first, *others = errors
        if others:
            raise InputError(f"{errors[first]} {len(others):,} more failed too: {some(others, 10)}.")
        raise errors[first]


def left_out(failures: Failures) -> list[str]:
    """Return a list with one warning that names the files and symbols which were `LeftOut`, or an empty list."""
    skipped = [name for name, error in failures.items() if isinstance(error, LeftOut)]
    return [f"Left out for having no usable prices: {some(skipped, 20)}. {failures[skipped[0]]}"] if skipped else []


def resolve_all(sources: Iterable[Source], passing_over: Iterable[Path] = ()) -> ResolvedSources:
    """Find the files and tickers that some sources stand for, without reading any prices.

    The files `passing_over` are left out of a folder, unless the folder has no others.
    """
    others = {path.expanduser().resolve() for path in passing_over}
    resolved = ResolvedSources({}, [], [], [])
    for source in sources:
        try:
            named = resolve(source)
            if not isinstance(named, str):
                paths = [path for path in named if not others or path.resolve() not in others]
                files = {file.name.absolute(): file for file in files_in(paths or named)}
                resolved.files.update(files)
                resolved.groups.append(list(files))
            elif named not in resolved.tickers:
                resolved.tickers.append(named)
        except InputError as error:
            resolved.errors.append((stem(Path(str(source))), error))
    return resolved


def _read_all(files: Collection[File], options: Options, on_read: Observer | None) -> Iterator[_Outcomes]:
    """Read files on several threads, and yield each file's histories and errors in the order of the files.

    Files that cannot fit in the free memory are refused before any is read.
    """
    # A bar takes about as much memory as its line of text, and a file three times more while it is being parsed.
    sizes = [file.text_size for file in files if file.size <= MAX_BYTES]
    # Beside those come the arrays, in which every symbol has a row for each bar of the longer files.
    arrays = _ARRAY_BYTES * len(sizes) * float(np.quantile(sizes or [0], 0.9, method="lower"))
    memory.require(sum(sizes) + 3 * max(sizes, default=0) + arrays, f"Reading {sum(sizes) / 2**20:,.0f} MiB of prices")

    def parse(file: File) -> _Parsed:
        """Return the unchecked bars of each symbol in a file. An error is returned, so that the other files go on."""
        try:
            content = file.read()
            if on_read:
                on_read(file, content)
            return list(read_prices(file.name, content, options))
        except InputError as error:
            return error

    pool = ThreadPoolExecutor(THREADS)  # its threads parse, mostly inside Arrow, while this one checks the bars
    try:
        for file, parsed in zip(files, (pool.map if len(files) > 1 else map)(parse, files), strict=True):
            yield _checked(file, parsed, options)
    finally:
        pool.shutdown(cancel_futures=True)


def _checked(file: File, parsed: _Parsed, options: Options) -> _Outcomes:
    """Clean and check the bars that were parsed from one file. Return a history or an error for each symbol."""
    if isinstance(parsed, InputError):
        return [(stem(file.name), parsed)]
    outcomes: _Outcomes = []
    without_prices = []
    while parsed:
        symbol, table = parsed.pop(0)  # so that its memory is free for the next
        try:
            if len(history := history_of(symbol, table, options)):
                outcomes.append((symbol, history))
            else:
                without_prices.append(symbol)
        except InputError as error:
            outcomes.append((symbol, error))
    if not outcomes:
        return [(stem(file.name), NoPricesError(f"{file.name} has no prices."))]
    if without_prices:  # as in a wide table that ends before some of its stocks were listed
        note = f"{file.name} has no prices for {', '.join(without_prices)}, so they are left out."
        return [
            (symbol, each.noting("no prices", note) if isinstance(each, History) else each) for symbol, each in outcomes
        ]
    return outcomes


def _marking_left_out(groups: list[list[Path]], by_file: dict[Path, _Outcomes]) -> _Outcomes:
    """Join the outcomes of all files, turning each `NoPricesError` into a `LeftOut`, which does not stop the run.

    `groups` lists the files of each source. If a source has no prices at all, its errors stay as they are.
    """
    needed = set()
    for paths in groups:
        if not any(isinstance(outcome, History) for path in paths for _, outcome in by_file[path]):
            needed.update(paths)
    return [
        (symbol, LeftOut(str(outcome)) if isinstance(outcome, NoPricesError) and path not in needed else outcome)
        for path, outcomes in by_file.items()
        for symbol, outcome in outcomes
    ]


def _by_symbol(outcomes: _Outcomes) -> Loaded:
    """Sort outcomes into histories and failures. A symbol in two files fails, unless both have the same bars.

    A file that was left out is not mentioned if another file supplies its symbol.
    """
    histories: dict[str, History] = {}
    failures: Failures = {}
    skipped: Failures = {}
    for symbol, outcome in outcomes:
        if isinstance(outcome, LeftOut):
            skipped.setdefault(symbol, outcome)
        elif isinstance(outcome, InputError):
            failures.setdefault(symbol, outcome)
        elif (first := histories.setdefault(symbol, outcome)) is not outcome and not _same_bars(first, outcome):
            both = f"{first.provenance.source} and {outcome.provenance.source}"
            failures.setdefault(symbol, InputError(f"{symbol} is in both {both}, with different bars. Keep one."))
    kept = {symbol: histories[symbol] for symbol in sorted(histories.keys() - failures.keys())}
    return Loaded(kept, {symbol: error for symbol, error in skipped.items() if symbol not in kept} | failures)


def _same_bars(first: History, second: History) -> bool:
    """Whether two files agree, as when a folder holds a table both as it was downloaded and as it was converted."""
    return np.array_equal(first.times, second.times) and np.allclose(first.values, second.values, 1e-6, equal_nan=True)
