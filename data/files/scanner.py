"""A compiled reader for the plainest tables: full rows of decimal numbers and ISO dates, with nothing quoted.

It takes a third of the time of Arrow's parser and gives the same bits. It gives up on anything else.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from data.files.disk import THREADS
from data.history import TIME, Floats
from sinnbot_runtime.compiling import compiled, inlined
from sinnbot_runtime.pointers import Pointer, at, copy, multiply_add
from sinnbot_runtime.threads import run_all

_UNUSED, _NUMBER, _DATE, _WORD = range(4)
_KINDS = {"double": _NUMBER, "timestamp[us]": _DATE, "large_binary": _WORD}

_NEWLINE, _RETURN, _MINUS, _POINT, _ZERO, _QUOTE, _SPACE, _COLON, _T = b'\n\r-.0" :T'
_LINE = re.compile(rb".*\n")
_BLOCK = 2**21  # bytes that one thread takes at a time
_MOST_DIGITS = 18  # which an integer of 64 bits always holds
_POWERS = np.array([float(10**n) for n in range(_MOST_DIGITS + 1)])
_EXACT = 2**53  # up to here, a float holds every whole number
_FIRST_YEAR, _YEARS = 1900, 300
_MONTH_STARTS = (np.datetime64(f"{_FIRST_YEAR}-01") + np.arange(12 * _YEARS + 1)).astype("datetime64[D]").view(np.int64)
_FAILED = -1  # in place of a position in the text


def scan(content: memoryview, skip: int, separator: str, width: int, types: Mapping[int, str]) -> dict[int, Any] | None:
    """The columns that have `types`, by Arrow's names. Numbers and the one date come in numpy, and words in Arrow."""
    if not (header := re.match(rb'(?:[^\r\n"]*\r?\n){%d}' % skip, content)):
        return None
    blocks = _blocks(content[header.end() :])
    firsts = [0, *itertools.accumulate(map(_count_lines, blocks))]
    if not 0 < firsts[-1] * width <= len(content):
        return None
    kinds = [_KINDS[types[i]] if i in types else _UNUSED for i in range(width)]
    numbers, times = np.empty((kinds.count(_NUMBER), firsts[-1])), np.empty(firsts[-1], np.int64)

    def read_block(k: int, _: object) -> list[Any] | None:
        rows, words = firsts[k + 1] - firsts[k], kinds.count(_WORD)
        letters, ends = np.empty((words, len(blocks[k])), np.uint8), np.zeros((words, rows + 1), np.int64)
        if not _scan(blocks[k], ord(separator), np.array(kinds), firsts[k], numbers, times, letters, ends):
            return None
        buffers = ([None, *map(pa.py_buffer, own)] for own in zip(ends, letters, strict=True))
        return [pa.Array.from_buffers(pa.large_binary(), rows, each) for each in buffers]

    parts = run_all(read_block, len(blocks), THREADS)
    if any(part is None for part in parts):
        return None
    columns = {
        _NUMBER: iter(numbers),
        _DATE: iter([times.view(TIME)]),
        _WORD: map(pa.chunked_array, zip(*parts, strict=True)),
    }
    return {i: next(columns[kind]) for i, kind in enumerate(kinds) if kind != _UNUSED}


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


@compiled(allocates=False)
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
    numbers: Floats,
    times: NDArray[np.int64],
    letters: NDArray[np.uint8],
    ends: NDArray[np.int64],
) -> bool:
    """Fills in `numbers` and `times` from row `first`, and words as their `letters` and where each of them `ends`.

    The text has a line for each row, and ends with a newline. Every loop stops at one, so none can run past the end.
    """
    source, rows, i = at(text, 0), ends.shape[1] - 1, 0
    for row in range(rows):
        number, word = at(numbers, first + row), 0
        for column in range(len(kinds)):
            start = i
            if kinds[column] == _NUMBER:
                i = _read_number(source, i, number)
                number = at(number, numbers.shape[1])
            elif kinds[column] == _DATE:
                i = _read_date(source, i, len(text), at(times, first + row))
            else:
                while source[i] != separator and source[i] != _NEWLINE and source[i] != _RETURN and source[i] != _QUOTE:
                    i += 1
                if kinds[column] == _WORD:
                    end = at(ends, word * (rows + 1) + row)
                    copy(at(source, start), at(letters, word * len(text) + end[0]), i - start)
                    end[1], word = end[0] + i - start, word + 1
            if i == _FAILED:
                return False
            if column + 1 < len(kinds):
                if source[i] != separator:
                    return False
                i += 1
        i += source[i] == _RETURN
        if source[i] != _NEWLINE:
            return False
        i += 1
    return True


@inlined
def _read_number(source: Pointer, start: int, result: Pointer) -> int:
    """Gives the position after it. An empty cell is NaN."""
    (i, whole), sign, places = _read_digits(source, start, 0), 1.0, 0
    digits = i - start
    if not digits and source[i] == _MINUS:  # apart, so that no usual number waits for this test
        (i, whole), sign = _read_digits(source, start + 1, 0), -1.0
        digits = i - start - 1
    if source[i] == _POINT:
        point = i
        i, whole = _read_digits(source, point + 1, whole)
        places = i - point - 1
    if not 0 < digits + places <= _MOST_DIGITS:
        result[0] = np.nan
        return i if i == start else _FAILED
    power = _POWERS[places]
    value = whole / power
    if whole > _EXACT:  # then it was rounded twice, and the exact remainder puts that right
        rounded = float(whole)
        value += (multiply_add(-value, power, rounded) + (whole - int(rounded))) / power
    result[0] = sign * value
    return int(i)


@inlined
def _read_digits(source: Pointer, i: int, whole: int) -> tuple[int, int]:
    """The position after them, and `whole` with them written behind it."""
    while _digit(source, i) <= 9:
        whole, i = 10 * whole + _digit(source, i), i + 1
    return i, whole


@inlined
def _read_date(source: Pointer, i: int, size: int, result: Pointer) -> int:
    """2020-01-31 or 2020-01-31 09:30:00, in microseconds. Gives the position after it."""
    if i + 10 >= size or source[i + 4] != _MINUS or source[i + 7] != _MINUS:
        return _FAILED
    century, year, month, day = _pair(source, i), _pair(source, i + 2), _pair(source, i + 5), _pair(source, i + 8)
    months = (100 * century + year - _FIRST_YEAR) * 12 + month - 1
    if year > 99 or not 1 <= month <= 12 or not 0 <= months < 12 * _YEARS:
        return _FAILED
    if not 1 <= day <= _MONTH_STARTS[months + 1] - _MONTH_STARTS[months]:
        return _FAILED
    seconds, i = (_MONTH_STARTS[months] + day - 1) * 86400, i + 10
    if (source[i] == _SPACE or source[i] == _T) and i + 9 < size:
        hour, minute, second = _pair(source, i + 1), _pair(source, i + 4), _pair(source, i + 7)
        if source[i + 3] != _COLON or source[i + 6] != _COLON or hour > 23 or minute > 59 or second > 59:
            return _FAILED
        seconds, i = seconds + 3600 * hour + 60 * minute + second, i + 9
    result[0] = seconds * 10**6
    return i


@inlined
def _pair(source: Pointer, i: int) -> int:
    """The number that two digits make, or 100 if they are not digits."""
    tens, ones = _digit(source, i), _digit(source, i + 1)
    return 10 * tens + ones if tens <= 9 and ones <= 9 else 100


@inlined
def _digit(source: Pointer, i: int) -> int:
    """Over 9 for anything else."""
    return int(np.int64(source[i]) ^ _ZERO)
