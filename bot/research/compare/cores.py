"""Backtests of a large market take seconds each, and run without the interpreter's lock."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from sinnbot_runtime.threads import run_all, thread_count
from strategies.targets import Plan

K = TypeVar("K")
T = TypeVar("T")


def on_all_cores(study: Callable[[K], T], keys: Iterable[K], plans: Iterable[Plan]) -> dict[K, T]:
    """`study` of each key. Not if one of the plans has a step function, which may be Python and hold the others up."""
    listed = list(keys)
    threads = 1 if any(plan.signals for plan in plans) else thread_count(None)
    return dict(zip(listed, run_all(lambda i, _: study(listed[i]), len(listed), threads), strict=True))
