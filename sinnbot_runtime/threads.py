"""This module runs compiled code on plain threads. numba's own pools break under `fork` or when threads share one."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")


def thread_count(wanted: int | None) -> int:
    """Return how many threads to use: `wanted`, or else NUMBA_NUM_THREADS, which defaults to the usable cores."""
    return wanted or int(numba.config.NUMBA_NUM_THREADS)


def run_all(task: Callable[[int, threading.Event], T], count: int, threads: int) -> list[T]:
    """Call `task(i, abandon)` for each i below `count`, on up to `threads` threads, and return the results in order.

    The event `abandon` is set after an error or Ctrl-C. A long task should check it and return early.
    """
    abandon = threading.Event()
    if min(count, threads) <= 1:
        return [task(index, abandon) for index in range(count)]
    with ThreadPoolExecutor(min(count, threads)) as pool:
        try:
            return list(pool.map(task, range(count), [abandon] * count))
        finally:
            abandon.set()


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items of an iterator, while a background thread computes the next item. No item may be None."""
    if thread_count(None) == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item
