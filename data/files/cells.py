"""The cells below a header, in one pass of the pandas parser."""

import io
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.errors import InputError
from data.files.layout import Layout, split
from data.files.numbers import EMPTY, proves_point
from data.files.text import Text


class Cells(NamedTuple):
    columns: dict[int, NDArray[Any]]  # by position: floats if the file is clean, otherwise text
    cut_short: bool  # the last line stops in mid-row, as when a file is still being written


class _Body(io.TextIOBase):
    """The rows, under a header one column too wide: pandas would silently drop a row's surplus cells."""

    def __init__(self, stream: IO[str], layout: Layout) -> None:
        stream.seek(0)
        for _ in range(layout.skip):
            stream.readline()
        self.stream = stream
        self.header = layout.separator.join(map(str, range(len(layout.names) + 1))) + "\n"
        self.tail = ""

    def read(self, size: int | None = -1, /) -> str:
        chunk, self.header = self.header or self.stream.read(size or -1), ""
        self.tail = (self.tail + chunk[-2000:])[-2000:]
        return chunk.replace("\0", "\ufffd")  # pandas would end the cell there, and keep half a number


def read_cells(text: Text, layout: Layout, source: str) -> Cells:
    numeric = sorted({i for group in layout.groups.values() for i in group.values()})
    sample = (split(line, layout.separator) for line in text.head[layout.skip : layout.skip + 20])
    if any(proves_point(row[i]) for row in sample for i in numeric if i < len(row)):
        try:
            return _read(text, layout, source, numeric, np.float64)
        except InputError:
            raise
        except ValueError:
            pass  # not every cell is a bare number
    return _read(text, layout, source, numeric, object)


def _read(text: Text, layout: Layout, source: str, numeric: list[int], kind: type) -> Cells:
    surplus = len(layout.names)
    kinds = dict.fromkeys(numeric, np.dtype(kind)) | dict.fromkeys([*layout.keys.values(), surplus], np.dtype(object))
    body = _Body(text.stream, layout)
    try:
        frame = pd.read_csv(
            body,
            sep=layout.separator,
            usecols=list(kinds),
            dtype=kinds,
            index_col=False,
            keep_default_na=False,
            na_values=_empty(layout, kinds),
            skip_blank_lines=False,  # so that a row's position gives its line
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        fault = "a quotation mark that is never closed" if "EOF inside" in str(error) else "rows that cannot be split"
        raise InputError(f"{source} has {fault}.") from None
    columns = {int(str(name)): column.to_numpy() for name, column in frame.items()}
    extra = columns.pop(surplus)
    for row in np.flatnonzero(pd.notna(extra)):
        if extra[row].strip()[:1].isdigit():
            raise InputError(
                f"{source}, line {layout.skip + 1 + row}: more cells than the header has. "
                f"A number that contains {layout.separator!r} needs quotation marks."
            )
    widths = [len(split(line, layout.separator)) for line in body.tail.split("\n")[1:][-2:]]
    return Cells(columns, len(widths) == 2 and 0 < widths[1] < widths[0] <= surplus and text.sheet is None)


def _empty(layout: Layout, kinds: dict[int, Any]) -> list[str] | dict[str, list[str]]:
    """NA is a ticker."""
    if "symbol" not in layout.keys:
        return EMPTY
    return {str(i): [""] if i == layout.keys["symbol"] else EMPTY for i in kinds}
