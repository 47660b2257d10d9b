"""Plain threads over compiled code. numba's own pools break under `fork` or when two threads share one."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")


def thread_count(wanted: int | None) -> int:
    """By default NUMBA_NUM_THREADS, which in turn defaults to the cores this process may use."""
    return wanted or int(numba.config.NUMBA_NUM_THREADS)


def run_all(task: Callable[[int, threading.Event], T], count: int, threads: int) -> list[T]:
    """`task(i, abandon)` for each i. `abandon` is set on an error or Ctrl-C, and a long task should watch it."""
    abandon = threading.Event()
    if min(count, threads) <= 1:
        return [task(index, abandon) for index in range(count)]
    with ThreadPoolExecutor(min(count, threads)) as pool:
        try:
            return list(pool.map(task, range(count), [abandon] * count))
        finally:
            abandon.set()


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, none of them None. While one is in use, another thread makes the next."""
    if thread_count(None) == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
