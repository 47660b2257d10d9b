"""From the names that a user gives to histories."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data.feeds import YAHOO, Source, feed_named, minutes_in
from data.history import History, NoPricesError, some
from data.options import Options
from data.quality.cleaning import RawBars, check_chosen_columns, history_of
from data.quality.screening import screen
from data.readers.alpaca import batch as alpaca
from data.readers.files.disk import MAX_BYTES, THREADS, File, files_in, stem
from data.readers.files.names import resolve
from data.readers.files.prices import read_prices
from data.readers.vendors.store import Store
from data.readers.yahoo import batch as yahoo
from sinnbot_runtime import memory
from sinnbot_runtime.errors import InputError

SAMPLE = Path(__file__).parents[1] / "sample" / "stocks.csv.gz"
SAMPLE_NOTE = "Using the built-in sample: five US stocks, 2000 to 2013. Name files or tickers to use others."
_ARRAY_BYTES = 0.5  # for each byte of text

Progress = Callable[[int, int], object]
Observer = Callable[[File, memoryview], object]
_Parsed = list[tuple[str, RawBars]] | InputError
_Outcomes = list[tuple[str, History | InputError]]


class Loaded(NamedTuple):
    histories: dict[str, History]  # sorted by symbol
    failures: dict[str, InputError]  # by symbol; by stem for a file that could not be read at all


class Found(NamedTuple):
    """What some sources stand for."""

    groups: list[list[File]]  # the files of each source that has some
    tickers: list[str]
    errors: _Outcomes  # of the sources that are neither

    @property
    def files(self) -> list[File]:
        """Each once, though several sources may name it."""
        if len(self.groups) == 1:
            return self.groups[0]
        return list({file.name.absolute(): file for group in self.groups for file in group}.values())


class LeftOut(InputError):
    """Why a dead file in a folder or an archive, or a dead symbol in a file, is done without."""


def load_histories(
    *sources: Source,
    progress: Progress | None = None,
    now: datetime | None = None,
    session: Any = None,
    sleep: Callable[[float], object] = time.sleep,
    full: bool = False,
    store: Store | None = None,
    passing_over: Iterable[Path] = (),
    on_read: Observer | None = None,
    **options: Any,
) -> Loaded:
    """Each symbol's history, or why there is none. One bad symbol does not lose the rest.

    `options`, the fields of `data.options.Options`, settle ambiguous files. `progress(done, total)` counts files
    and tickers. The rest are for tickers: `now` (with a zone) decides which bars are finished, `session` is the
    HTTP session for yfinance, `sleep` pauses between attempts, `full` fetches all of history again,
    and `store` stands in for the one that the feed and the interval name.
    `passing_over` are files that hold no prices to trade, such as a series, though they may lie in a source's folder.
    `on_read(file, content)` is told of each file's bytes.
    """
    given = Options(**options)
    now = now or datetime.now(UTC)
    if now.tzinfo is None:
        raise InputError(f"The time {now} needs a zone.")
    found = find(sources or [SAMPLE], passing_over)
    files, tickers = found.files, found.tickers
    total = len(files) + len(tickers)
    read: dict[Path, _Outcomes] = {}
    for file, own in zip(files, _read_all(files, given, on_read), strict=True):
        read[file.name.absolute()] = own
        if progress:
            progress(len(read), total)
    outcomes = found.errors + _excusing_the_dead(found.groups, read)
    store = store or Store(feed_named(given.feed), minutes_in(given.interval))
    if store.feed is YAHOO:
        fetched = yahoo.fetch_all(tickers, store, now, session, sleep, full)
    else:
        fetched = alpaca.fetch_all(tickers, store, now, sleep, full)
    for done, (ticker, outcome) in enumerate(fetched, start=len(files) + 1):
        outcomes.append((ticker, screen(outcome, given.events) if isinstance(outcome, History) else outcome))
        if progress:
            progress(done, total)
    loaded = _sorted_out(outcomes)
    if all(isinstance(error, LeftOut) for error in loaded.failures.values()):
        check_chosen_columns(loaded.histories, given)
    return loaded


def raise_for(failures: dict[str, InputError]) -> None:
    """One error for all the symbols that could not be had, apart from those that can be left out."""
    errors = {name: error for name, error in failures.items() if not isinstance(error, LeftOut)}
    if not errors:
        return
    first, *others = errors
    if not others:
        raise errors[first]
    raise InputError(f"{errors[first]} {len(others):,} more failed too: {some(others, 10)}.")


def left_out(failures: dict[str, InputError]) -> list[str]:
    """A warning that names what was left out, if anything was."""
    dead = [name for name, error in failures.items() if isinstance(error, LeftOut)]
    return [f"Left out for having no usable prices: {some(dead, 20)}. {failures[dead[0]]}"] if dead else []


def find(sources: Iterable[Source], passing_over: Iterable[Path] = ()) -> Found:
    others = [File.at(path.expanduser()) for path in passing_over]
    groups, tickers, errors = [], {}, _Outcomes()
    for source in sources:
        try:
            named = resolve(source)
            if isinstance(named, str):
                tickers[named] = source
            else:
                groups.append(files_in(_without(named, others) or named))
        except InputError as error:
            errors.append((stem(Path(str(source))), error))
    return Found(groups, list(tickers), errors)


def _without(paths: list[Path], others: list[File]) -> list[Path]:
    """Only paths of the same size are followed to their ends, which is slow."""
    if not others:
        return paths
    sizes, places = {file.size for file in others}, {file.name.resolve() for file in others}
    return [path for path in paths if File.at(path).size not in sizes or path.resolve() not in places]


def _read_all(files: list[File], options: Options, on_read: Observer | None) -> Iterator[_Outcomes]:
    # A bar takes about as much memory as its line of text, and a file three times more while it is being parsed.
    sizes = [file.text_size for file in files if file.size <= MAX_BYTES]
    # Beside those come the arrays, in which every symbol has a row for each bar of the longer files.
    arrays = _ARRAY_BYTES * len(sizes) * float(np.quantile(sizes or [0], 0.9, method="lower"))
    memory.require(sum(sizes) + 3 * max(sizes, default=0) + arrays, f"Reading {sum(sizes) / 2**20:,.0f} MiB of prices")

    def parse(file: File) -> _Parsed:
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
    if isinstance(parsed, InputError):
        return [(stem(file.name), parsed)]
    outcomes: _Outcomes = []
    unlisted = []
    while parsed:
        symbol, table = parsed.pop(0)  # so that its memory is free for the next
        try:
            if len(history := history_of(symbol, table, options)):
                outcomes.append((symbol, history))
            else:
                unlisted.append(symbol)
        except InputError as error:
            outcomes.append((symbol, error))
    if not outcomes:
        return [(stem(file.name), NoPricesError(f"{file.name} has no prices."))]
    if unlisted:  # as in a wide table that ends before some of its stocks were listed
        note = f"{file.name} has no prices for {', '.join(unlisted)}, so they are left out."
        return [
            (symbol, each.noting("no prices", note) if isinstance(each, History) else each) for symbol, each in outcomes
        ]
    return outcomes


def _excusing_the_dead(groups: list[list[File]], read: dict[Path, _Outcomes]) -> _Outcomes:
    """A source may have dead parts, as long as some of it has prices."""
    needed: set[Path] = set()
    for files in groups:
        if not any(isinstance(outcome, History) for file in files for _, outcome in read[file.name.absolute()]):
            needed.update(file.name.absolute() for file in files)
    return [
        (symbol, LeftOut(str(outcome)) if isinstance(outcome, NoPricesError) and path not in needed else outcome)
        for path, outcomes in read.items()
        for symbol, outcome in outcomes
    ]


def _sorted_out(outcomes: Iterable[tuple[str, History | InputError]]) -> Loaded:
    histories: dict[str, History] = {}
    failures: dict[str, InputError] = {}
    dead: dict[str, InputError] = {}
    for symbol, outcome in outcomes:
        if isinstance(outcome, LeftOut):
            dead.setdefault(symbol, outcome)
        elif isinstance(outcome, InputError):
            failures.setdefault(symbol, outcome)
        elif (first := histories.setdefault(symbol, outcome)) is not outcome and not _same_bars(first, outcome):
            both = f"{first.provenance.source} and {outcome.provenance.source}"
            failures.setdefault(symbol, InputError(f"{symbol} is in both {both}, with different bars. Keep one."))
    kept = {symbol: histories[symbol] for symbol in sorted(histories.keys() - failures.keys())}
    return Loaded(kept, {symbol: error for symbol, error in dead.items() if symbol not in kept} | failures)


def _same_bars(first: History, second: History) -> bool:
    """Whether two files agree, as when a folder holds a table both as it was downloaded and as it was converted."""
    return np.array_equal(first.times, second.times) and np.allclose(first.values, second.values, 1e-6, equal_nan=True)
