"""A compiled reader for the plainest tables: full rows of decimal numbers, with nothing quoted.

It takes a third of the time of Arrow's parser and gives the same bits. It gives up on anything else.
"""

import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from data.files.disk import THREADS
from data.history import Floats
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.pointers import at, copy, multiply_add
from sinnbot_runtime.threads import run_all

_NEWLINE, _RETURN, _MINUS, _POINT, _ZERO, _QUOTE = b'\n\r-.0"'
_NUMBER, _WORD, _UNUSED = range(3)
_MOST_DIGITS = 18  # which an integer of 64 bits always holds
_POWERS = np.array([float(10**n) for n in range(_MOST_DIGITS + 1)])
_BLOCK = 2**21  # bytes that one thread takes at a time
_LINE = re.compile(rb".*\n")
_EXACT = 2**53  # up to here, a float holds every whole number


def scan(
    content: memoryview, skip: int, separator: str, width: int, numbers: list[int], words: list[int]
) -> dict[int, Any] | None:
    """The columns at the rising positions of `numbers` as floats, and those of `words` as Arrow's bytes."""
    if not (header := re.match(rb'(?:[^\r\n"]*\r?\n){%d}' % skip, content)):
        return None

    blocks = _blocks(content[header.end() :])
    firsts = [0, *itertools.accumulate(map(_count_lines, blocks))]
    if not 0 < firsts[-1] * width <= len(content):
        return None
    kinds = np.full(width, _UNUSED)
    kinds[numbers], kinds[words] = _NUMBER, _WORD
    values = np.empty((len(numbers), firsts[-1]))

    def read_block(k: int, _: object) -> list[Any]:
        rows = firsts[k + 1] - firsts[k]
        letters, ends = np.empty((len(words), len(blocks[k])), np.uint8), np.zeros((len(words), rows + 1), np.int64)
        if not _scan(blocks[k], ord(separator), kinds, firsts[k], values, letters, ends):
            return []
        buffers = ([None, *map(pa.py_buffer, own)] for own in zip(ends, letters, strict=True))
        return [pa.Array.from_buffers(pa.large_binary(), rows, each) for each in buffers]

    parts = run_all(read_block, len(blocks), THREADS)
    if not all(parts):
        return None
    columns = [*values, *map(pa.chunked_array, zip(*parts, strict=True))]
    return dict(zip(numbers + words, columns, strict=True))


def _blocks(body: memoryview) -> list[NDArray[np.uint8]]:
    """Of whole lines, each with its newline."""
    blocks = []
    while len(body):
        if line := _LINE.match(body, min(_BLOCK, len(body) - 1)):
            block, body = body[: line.end()], body[line.end() :]
        else:
            block, body = memoryview(b"".join([body, b"\n"])), body[:0]
        blocks.append(np.frombuffer(block.toreadonly(), np.uint8))
    return blocks


@compiled(nogil=True, allocates=False)
def _count_lines(text: NDArray[np.uint8]) -> int:
    source, lines = at(text, 0), 0
    for i in range(len(text)):
        lines += source[i] == _NEWLINE
    return lines


@compiled(nogil=True, allocates=False)
def _scan(
    text: NDArray[np.uint8],
    separator: int,
    kinds: NDArray[np.int64],
    first: int,
    values: Floats,
    letters: NDArray[np.uint8],
    ends: NDArray[np.int64],
) -> bool:
    """Fills in `values` from row `first`, and each column of words as `letters` and where each cell `ends`.

    The text has a line for each row, and ends with a newline. Every loop stops at one, so none can run past the end.
    """
    source, rows, i = at(text, 0), ends.shape[1] - 1, 0
    for row in range(rows):
        number, word = at(values, first + row), 0
        for column in range(len(kinds)):
            start = i
            if kinds[column] == _NUMBER:
                is_negative = source[i] == _MINUS
                i += is_negative
                whole, digits, places = 0, 0, 0
                while 0 <= source[i] - _ZERO <= 9:
                    whole, digits, i = 10 * whole + source[i] - _ZERO, digits + 1, i + 1
                if source[i] == _POINT:
                    i += 1
                    while 0 <= source[i] - _ZERO <= 9:
                        whole, places, i = 10 * whole + source[i] - _ZERO, places + 1, i + 1
                if i == start:
                    value = np.nan
                elif 0 < digits + places <= _MOST_DIGITS:
                    power = _POWERS[places]
                    value = whole / power
                    if whole > _EXACT:  # then it was rounded twice, and the exact remainder puts that right
                        rounded = float(whole)
                        value += (multiply_add(-value, power, rounded) + (whole - int(rounded))) / power
                else:
                    return False
                number[0] = -value if is_negative else value
                number = at(number, values.shape[1])
            else:
                while source[i] != separator and source[i] != _NEWLINE and source[i] != _RETURN:
                    if source[i] == _QUOTE:
                        return False
                    i += 1
                if kinds[column] == _WORD:
                    end = at(ends, word * (rows + 1) + row)
                    copy(at(source, start), at(letters, word * len(text) + end[0]), i - start)
                    end[1], word = end[0] + i - start, word + 1
            if column + 1 < len(kinds):
                if source[i] != separator:
                    return False
                i += 1
        i += source[i] == _RETURN
        if source[i] != _NEWLINE:
            return False
        i += 1
    return True
