"""The roster says which symbols are to be traded: those of the config's sources, and of its list of members."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bot.paper.feed.interface import Histories
from bot.paper.store.bars import Archive, Mask
from bot.paper.store.rows import Origin
from data.members import Members
from strategies.eligibility import listed

Source = Path | str  # a file or a folder, or else a ticker
Sources = list[Source]
Origins = dict[str, Origin]  # by symbol


@dataclass(frozen=True)
class Roster:
    """The symbols that may be traded: the members, or all symbols if there is no list, less the dropped ones."""

    members: Members | None
    dropped: Collection[str]

    @property
    def is_listed(self) -> bool:
        """Whether the user gave a list of members."""
        return self.members is not None

    def at(self, times: pd.DatetimeIndex, symbols: Sequence[str]) -> Mask:
        """Return a `time × symbol` mask that is true where the symbol may be traded."""
        is_member = self.members.at(times, symbols) if self.members else np.ones((len(times), len(symbols)), bool)
        return np.asarray(is_member & [symbol not in self.dropped for symbol in symbols])


def origins(
    archive: Archive, sources: Sources, histories: Histories, failures: Collection[str], folder: Path
) -> Origins:
    """Return the source of each symbol that was just read or is in the archive, and whether the symbol is dropped.

    A symbol is dropped when its source leaves the config. If the source stays but fails to give the symbol, that is
    only an outage, until it has lasted long enough for a delisting. Paths are stored relative to `folder`.
    """
    names = {source: _stored_name(source, folder) for source in sources}
    result = {
        symbol: Origin(names.get(_source_of(symbol, history.provenance.source, sources)))
        for symbol, history in histories.items()
    }
    if bars := archive.bars:
        for j, symbol in enumerate(bars.symbols):
            if symbol not in result:
                source = archive.origins.get(symbol, Origin(None)).source
                is_expected = symbol in failures or source in names.values()
                result[symbol] = Origin(source, dropped=not (is_expected and listed(bars)[-1, j]))
    return result


def tickers_among(sources: Iterable[Source]) -> list[str]:
    """Return the sources that are tickers, and not files or folders."""
    return [source for source in sources if isinstance(source, str)]


def sources_named(names: Iterable[str | None], folder: Path) -> Sources:
    """Turn the names that the trade log in `folder` stores for sources back into paths and tickers, each once."""
    return [folder / name if "/" in name else name for name in sorted(set(filter(None, names)))]


def _stored_name(source: Source, folder: Path) -> str:
    """Return the name under which the trade log in `folder` stores a source.

    A path is relative, so that the folder can be moved. It always has a slash, which tells it from a ticker.
    """
    return source if isinstance(source, str) else f"./{Path(os.path.relpath(source, folder)).as_posix()}"


def _source_of(symbol: str, file: str, sources: Sources) -> Source:
    """Return the source that gave a symbol: its ticker, or else the longest path that leads to the symbol's file."""
    if symbol in sources:
        return symbol
    paths = [source for source in sources if file.startswith(str(source))]
    return max(paths, key=lambda path: len(str(path)), default="")
