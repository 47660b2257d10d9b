"""The trial log: every configuration run on a data set, so that the best of many is not taken for skill."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from bot.research.significance.price_signature import PriceSignature
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import data_folder

if TYPE_CHECKING:  # listing the log needs neither the engine nor pandas
    from bot.engine.result import Result
    from bot.engine.rules import Rules
    from data.bars import Bars
    from strategies.contract import Strategy

FORMAT = 2  # format 1 had no table `fingerprints`, which holds each `PriceSignature`
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY,  -- a digest of the data set and the keys: running the same again adds nothing
    time TEXT NOT NULL, data_set TEXT NOT NULL, symbols TEXT NOT NULL, strategy TEXT NOT NULL, settings TEXT NOT NULL,
    keys BLOB NOT NULL,  -- a little-endian uint64 for each configuration
    sharpes BLOB NOT NULL  -- and its annual Sharpe ratio, float64, NaN if it has none
);
CREATE INDEX IF NOT EXISTS runs_by_data_set ON runs (data_set);
CREATE TABLE IF NOT EXISTS fingerprints (
    id TEXT PRIMARY KEY,  -- a digest of the rest. A data set has one for each span that it was run on
    data_set TEXT NOT NULL,
    symbols TEXT NOT NULL,  -- a JSON list
    seconds BLOB NOT NULL,  -- little-endian int64
    directions BLOB NOT NULL  -- int8
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
WRITE_EVERY = 2.0  # seconds. A backtest is far quicker than a commit, so a loop of them is written in batches.

Varied = Mapping[str, tuple[Sequence[Any], NDArray[np.int64]]]
"""For each setting that a sweep varies: its values, and which of them each candidate took."""


@dataclass(frozen=True)
class Trials:
    """How many distinct configurations have been run on some prices, and how well they did."""

    count: int
    sharpes: NDArray[np.float64]  # the annual Sharpe ratios, of the trials that have one


class _DataSet(NamedTuple):
    """What identifies a set of prices in the trial log."""

    id: str  # a digest of the symbols and their first moves, so that it stays the same as a file grows
    label: str
    signature: PriceSignature
    members: str | None  # a digest of who joined and left when


class _PendingRun(NamedTuple):
    """A backtest or a sweep that is waiting to be written to the trial log."""

    home: str | None  # SINNBOT_HOME when the run was made, which says whose log it belongs in
    data_set: _DataSet
    name: str
    settings: dict[str, Any]
    varied: Varied
    sharpes: Any


_waiting: list[_PendingRun] = []
_written_at = 0.0
_data_sets: WeakKeyDictionary[Bars, _DataSet] = WeakKeyDictionary()


def record(result: Result) -> None:
    """Count a backtest in the trial log."""
    record_many(result.strategy, result.bars, result.rules, {}, [result.summary.sharpe])


def record_many(strategy: Strategy, bars: Bars, rules: Rules, varied: Varied, sharpes: Any) -> None:
    """Count the candidates of a sweep in the trial log. `sharpes` has the annual Sharpe ratio of each candidate."""
    parameters = {name: _identified(value) for name, value in strategy.parameters.items()}
    settings = {**rules.changed(), **parameters, "file": strategy.fingerprint}
    data_set = _identify(bars)
    if data_set.members:  # the same prices with another list of members are another trial
        settings["members (list)"] = data_set.members
    if not strategy.built_in:  # the same prices with other series or watched symbols are another trial too
        settings |= _series_digests(bars)
    home = os.environ.get("SINNBOT_HOME")
    _waiting.append(_PendingRun(home, data_set, strategy.name, settings, varied, sharpes))
    if time.monotonic() - _written_at > WRITE_EVERY:
        write()


def tried(bars: Bars, prefix: str = "") -> Trials:
    """Return the distinct configurations that have been run on these prices, over any dates.

    With a `prefix`, only the strategies whose names begin with it are counted.
    """
    write()
    with _open_log(data_folder()) as log:
        rows = log.execute(
            "SELECT keys, sharpes FROM runs WHERE data_set IN (SELECT value FROM json_each(?)) AND strategy LIKE ? "
            "ORDER BY rowid DESC",
            [json.dumps(_same_prices(log, _identify(bars))), f"{prefix}%"],
        ).fetchall()
    keys = b"".join(keys for keys, _ in rows)
    sharpes = b"".join(sharpes for _, sharpes in rows)
    newest = np.unique(np.frombuffer(keys, "<u8"), return_index=True)[1]
    ratios = np.frombuffer(sharpes, "<f8")[newest]
    return Trials(len(newest), ratios[np.isfinite(ratios)])


def listing() -> list[dict[str, Any]]:
    """Return every logged backtest and sweep, oldest first, for `sinnbot trials`."""
    write()
    with _open_log(data_folder()) as log:
        rows = log.execute(
            "SELECT time, data_set, symbols, strategy, settings, sharpes FROM runs ORDER BY rowid"
        ).fetchall()
    runs = []
    for *described, packed in rows:
        sharpes = np.frombuffer(packed, "<f8")
        best = max(sharpes[np.isfinite(sharpes)].tolist(), default=None)
        names = ("time", "data_set", "symbols", "strategy", "settings", "configurations", "best_sharpe")
        runs.append(dict(zip(names, (*described, len(sharpes), best), strict=True)))
    return runs


def clear() -> None:
    """Delete the trial log, and forget the runs that were waiting to be written to it."""
    _waiting.clear()
    (data_folder() / "trials.db").unlink(missing_ok=True)


@atexit.register
def write() -> None:
    """Write the waiting runs to the trial log.

    If the log cannot be written, warn, so that the user keeps the result.
    """
    global _written_at
    runs = _waiting.copy()
    _waiting.clear()
    for home in {run.home for run in runs}:
        try:
            with _open_log(Path(home) if home else data_folder()) as log:
                own = [run for run in runs if run.home == home]
                data_sets = {id(run.data_set): run.data_set for run in own}.values()
                log.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", map(_run_row, own))
                log.executemany(
                    "INSERT OR IGNORE INTO fingerprints VALUES (?, ?, ?, ?, ?)", map(_signature_row, data_sets)
                )
        except InputError as error:
            logging.getLogger(__name__).warning("This run was not counted. %s", error)
    _written_at = time.monotonic()


@contextlib.contextmanager
def _open_log(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open the trial log in `folder` for one transaction, creating or upgrading its tables if need be."""
    path = folder / "trials.db"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as log, log:
            version = log.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise InputError(f"The trial log {path} is from a newer sinnbot.")
            if version < FORMAT:
                log.executescript(SCHEMA)
            yield log
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot use the trial log {path}: {error}. `sinnbot trials --clear` starts a new one."
        ) from None


def _same_prices(log: sqlite3.Connection, data_set: _DataSet) -> list[str]:
    """Return the ids of the logged data sets that hold the same prices as `data_set`.

    Release 1.0.0 logged no price signatures, so its data sets are recognised by their symbols alone.
    """
    unsigned = log.execute(
        "SELECT data_set FROM runs WHERE symbols = ? EXCEPT SELECT data_set FROM fingerprints", [data_set.label]
    )
    found = {data_set.id, *(other for (other,) in unsigned)}
    for other, symbols, seconds, directions in log.execute(
        "SELECT data_set, symbols, seconds, directions FROM fingerprints"
    ):
        logged = PriceSignature(
            tuple(json.loads(symbols)), np.frombuffer(seconds, "<i8"), np.frombuffer(directions, "i1")
        )
        if other not in found and data_set.signature.matches(logged):
            found.add(other)
    return list(found)


def _signature_row(data_set: _DataSet) -> tuple[Any, ...]:
    """Return the row of the table `fingerprints` that stores this data set's price signature."""
    symbols, seconds, directions = data_set.signature
    packed = seconds.astype("<i8").tobytes(), directions.tobytes()
    return _digest(data_set.id.encode() + b"".join(packed)).hex(), data_set.id, json.dumps(symbols), *packed


def _run_row(run: _PendingRun) -> tuple[Any, ...]:
    """Return the row of the table `runs` for a backtest or a sweep.

    Each configuration gets a key that is the sum of one hash for each setting. So a sweep's candidate has the same key
    as a backtest with those settings, and the two count as one trial.
    """
    fixed = {name: value for name, value in run.settings.items() if name not in run.varied}
    keys = np.full(len(run.sharpes), _hashes([("", run.name), *fixed.items()]).sum(), "<u8")
    for name, (values, taken) in run.varied.items():
        keys += _hashes([(name, value) for value in values])[taken]
    settings = [f"{name}={value}" for name, value in fixed.items() if name != "file"]
    settings += [f"{name}={values[0]}..{values[-1]}" for name, (values, _) in run.varied.items()]
    now = datetime.now(UTC).isoformat(timespec="seconds")
    identity = _digest(run.data_set.id.encode() + keys.tobytes()).hex()
    return (
        identity,
        now,
        run.data_set.id,
        run.data_set.label,
        run.name,
        " ".join(settings),
        keys.tobytes(),
        np.array(run.sharpes, "<f8").tobytes(),
    )


def _hashes(settings: list[tuple[str, Any]]) -> NDArray[np.uint64]:
    """Return a 64-bit hash for each `(name, value)` setting. The values 5 and 5.0 hash alike."""
    texts = (f"{name}={float(value) if isinstance(value, Real) else _identified(value)}" for name, value in settings)
    return np.frombuffer(b"".join(_digest(text.encode()) for text in texts), "<u8")


def _identified(value: Any) -> Any:
    """Return a parameter's value. A function or an array does not print in full, so its fingerprint stands in."""
    if not (callable(value) or hasattr(value, "__array__")) or isinstance(value, np.generic):
        return value
    from strategies.fingerprint import fingerprint

    return fingerprint(value).digest


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=8).digest()


def _identify(bars: Bars) -> _DataSet:
    """Return what identifies these bars in the trial log. It is computed once for each `Bars`."""
    if bars not in _data_sets:
        order = np.argsort(bars.symbols)
        symbols = sorted(bars.symbols)
        rises = np.diff(bars.close[:32, order], axis=0) > 0
        label = ", ".join(symbols[:3]) + (f" and {len(symbols) - 3} more" if len(symbols) > 3 else "")
        identity = _digest(repr((symbols, bars.iso_time(0))).encode() + rises.tobytes()).hex()
        _data_sets[bars] = _DataSet(identity, label, PriceSignature.of(bars), _members_digest(bars))
    return _data_sets[bars]


def _members_digest(bars: Bars) -> str | None:
    """Return a digest of who was ever a member and of each change of members, or None without a list.

    The digest does not depend on the first row's date, so trimming a file does not make a new trial.
    """
    if bars.membership is None:
        return None
    ever = sorted(bars.symbols[column] for column in np.flatnonzero(bars.members.any(axis=0)))
    cells = np.argwhere(bars.members[1:] != bars.members[:-1]).tolist()
    changes = sorted((bars.iso_time(row + 1), bars.symbols[column]) for row, column in cells)
    return _digest(repr((ever, changes)).encode()).hex()


def _series_digests(bars: Bars) -> dict[str, str]:
    """Return a digest of each series and watched symbol that a strategy could read, by a name for the log.

    Only the beginning of each counts, so that the digest stays the same as its file grows. For a watched symbol it is
    the directions of the first moves, which do not change when a vendor rescales the prices.
    """
    digests = {
        f"{name} (series)": series.digest
        for name, series in bars.observations.items()
        if not series.in_prices or bars.series.was_read(name)
    }
    for symbol, history in bars.watched_histories.items():
        digests[f"{symbol} (watched)"] = _digest((np.diff(history.close[:32]) > 0).tobytes()).hex()
    return digests
