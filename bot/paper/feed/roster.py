"""Which symbols are to be traded: those of the config's sources, and of its list of members if it has one."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bot.paper.store.bars import Archive, Mask
from bot.paper.store.rows import Origin
from data.history import History
from data.members import Members
from strategies.eligibility import listed

Source = Path | str  # a str is a ticker


@dataclass(frozen=True)
class Roster:
    members: Members | None
    dropped: Collection[str]

    @property
    def is_listed(self) -> bool:
        return self.members is not None

    def at(self, times: pd.DatetimeIndex, symbols: Sequence[str]) -> Mask:
        is_member = self.members.at(times, symbols) if self.members else np.ones((len(times), len(symbols)), bool)
        return np.asarray(is_member & [symbol not in self.dropped for symbol in symbols])


def origins(
    archive: Archive,
    sources: Sequence[Source],
    histories: Mapping[str, History],
    failures: Collection[str],
    folder: Path,
) -> dict[str, Origin]:
    """For every symbol, in the archive or to come.

    One that a source of the config fails to give is only missing, until it has been away long enough to be delisted.
    """
    names = {source: name_of(source, folder) for source in sources}
    found = {symbol: Origin(names.get(_source_of(symbol, each, sources))) for symbol, each in histories.items()}
    if not (bars := archive.bars):
        return found
    for j, symbol in enumerate(bars.symbols):
        if symbol not in found:
            source = archive.origins.get(symbol, Origin(None)).source
            is_expected = symbol in failures or source in names.values()
            found[symbol] = Origin(source, dropped=not (is_expected and listed(bars)[-1, j]))
    return found


def name_of(source: Source, folder: Path) -> str:
    """In a form that still holds when the folder of the log is moved. Only a path has a slash."""
    return source if isinstance(source, str) else f"./{Path(os.path.relpath(source, folder)).as_posix()}"


def sources_named(names: Iterable[str | None], folder: Path) -> list[Source]:
    return [folder / name if "/" in name else name for name in sorted({name for name in names if name})]


def _source_of(symbol: str, history: History, sources: Sequence[Source]) -> Source:
    if symbol in sources:
        return symbol
    paths = [source for source in sources if history.provenance.source.startswith(str(source))]
    return max(paths, key=lambda path: len(str(path)), default="")
