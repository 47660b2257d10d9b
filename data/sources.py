"""From the names that a user gives to histories, and to bars."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from data.bars import Bars
from data.files.tables import stem, tables
from data.history import Finding, History
from data.members import MembersSource, read_members
from data.names import Source, resolve
from data.options import Options
from data.quality.alignment import check_together, warnings_for
from data.quality.cleaning import clean
from data.yahoo.batch import fetch_all
from sinnbot_runtime.errors import InputError

SAMPLE = Path(__file__).parent / "sample" / "stocks.csv.gz"
SAMPLE_NOTE = "Using the built-in sample: five US stocks, 2000 to 2013. Name files or tickers to use others."

Progress = Callable[[int, int], object]
_Outcomes = list[tuple[str, History | InputError]]


class Loaded(NamedTuple):
    histories: dict[str, History]  # sorted by symbol
    failures: dict[str, InputError]  # by symbol; by stem for a file that could not be read at all


def load(
    *sources: Source,
    date_order: str | None = None,
    decimal: str | None = None,
    prices: str | None = None,
    members: MembersSource | None = None,
    progress: Progress | None = None,
    **yahoo: Any,
) -> Bars:
    """Bars from files, folders and Yahoo tickers, sorted by symbol. With no source, the built-in sample.

    `members` is a file or frame of symbol, start and end. The other keywords are those of `load_histories`.
    If any symbol cannot be had, it raises InputError.
    """
    listed = None if members is None else read_members(members, Options(date_order).date_order)
    histories, failures = load_histories(
        *sources, date_order=date_order, decimal=decimal, prices=prices, progress=progress, **yahoo
    )
    raise_for(failures)
    check_together(histories)
    bars = Bars.from_histories(histories, warnings_for(histories) if sources else [SAMPLE_NOTE])
    return bars if listed is None else bars.with_members(listed)


def load_histories(
    *sources: Source,
    date_order: str | None = None,
    decimal: str | None = None,
    prices: str | None = None,
    progress: Progress | None = None,
    now: datetime | None = None,
    session: Any = None,
    sleep: Callable[[float], object] = time.sleep,
    full: bool = False,
) -> Loaded:
    """Each symbol's history, or why there is none. One bad symbol does not lose the rest.

    `date_order`, `decimal` and `prices` settle ambiguous files. `progress(done, total)` counts files and
    tickers. The rest are for Yahoo: `now` (with a zone) decides which bars are finished, `session` is the
    HTTP session for yfinance, `sleep` pauses between attempts, and `full` fetches all of history again.
    """
    options = Options(date_order, decimal, prices)
    now = now or datetime.now(UTC)
    if now.tzinfo is None:
        raise InputError(f"The time {now} needs a zone.")
    outcomes: _Outcomes = []
    files: dict[str, Path] = {}
    tickers: dict[str, None] = {}
    for source in sources or [SAMPLE]:
        try:
            named = resolve(source)
        except InputError as error:
            outcomes.append((stem(Path(str(source))), error))
        else:
            if isinstance(named, str):
                tickers[named] = None
            else:
                files |= {str(path.absolute()): path for path in named}

    def each_source() -> Iterator[_Outcomes]:
        yield from _read_all(list(files.values()), options)
        for outcome in fetch_all(tickers, now, session, sleep, full):
            yield [outcome]

    for done, more in enumerate(each_source(), start=1):
        outcomes += more
        if progress:
            progress(done, len(files) + len(tickers))
    return _sorted_out(outcomes)


def raise_for(failures: dict[str, InputError]) -> None:
    """One error for all the symbols that could not be had."""
    if not failures:
        return
    (_, first), *others = failures.items()
    if not others:
        raise first
    names = ", ".join(name for name, _ in others[:10]) + (", ..." if len(others) > 10 else "")
    raise InputError(f"{first} {len(others):,} more failed too: {names}.")


def _read_all(paths: list[Path], options: Options) -> Iterator[_Outcomes]:
    if len(paths) < 2:
        yield from (_read(path, options) for path in paths)
        return
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))  # the parser works without the interpreter's lock
    try:
        yield from pool.map(lambda path: _read(path, options), paths)
    finally:
        pool.shutdown(cancel_futures=True)


def _read(path: Path, options: Options) -> _Outcomes:
    outcomes: _Outcomes = []
    unlisted = []
    try:
        for symbol, table in tables(path, options):
            try:
                if len(history := clean(table, options.prices)):
                    outcomes.append((symbol, history))
                else:
                    unlisted.append(symbol)
            except InputError as error:
                outcomes.append((symbol, error))
    except InputError as error:
        return [(stem(path), error)]
    if not outcomes:
        return [(stem(path), InputError(f"{path} has no prices."))]
    if unlisted:  # as in a wide table that ends before some of its stocks were listed
        note = Finding("no prices", f"{path} has no prices for {', '.join(unlisted)}, so they are left out.")
        return [
            (symbol, replace(each, findings=(*each.findings, note)) if isinstance(each, History) else each)
            for symbol, each in outcomes
        ]
    return outcomes


def _sorted_out(outcomes: Iterable[tuple[str, History | InputError]]) -> Loaded:
    histories: dict[str, History] = {}
    failures: dict[str, InputError] = {}
    for symbol, outcome in outcomes:
        if isinstance(outcome, InputError):
            failures.setdefault(symbol, outcome)
        elif (first := histories.setdefault(symbol, outcome)) is not outcome:
            both = f"{first.provenance.source} and {outcome.provenance.source}"
            failures.setdefault(symbol, InputError(f"{symbol} is in both {both}. Give it once."))
    return Loaded({symbol: histories[symbol] for symbol in sorted(histories.keys() - failures.keys())}, failures)
