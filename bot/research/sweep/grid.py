"""The candidates of a sweep: a grid of values, taken whole or sampled."""

import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinnbot_runtime.errors import InputError

MOST_CANDIDATES = 1_000_000


@dataclass(frozen=True)
class DecimalRange:
    """The values of FIRST:LAST:STEP, with both ends.

    They are computed in decimal, so that 0.1 + 0.2 is 0.3, and only on demand, so that a huge range can be refused.
    """

    first: Decimal
    step: Decimal
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Any:
        exact = int if self.first % 1 == self.step % 1 == 0 else float
        return (exact(self.first + i * self.step) for i in range(self.count))


def parse_values(name: str, text: str) -> Iterable[Any]:
    """Read the values of one `--grid` flag: `FIRST:LAST:STEP`, `FIRST:LAST` in steps of 1, or a list `A,B,C`."""
    if ":" not in text:
        return [value.strip() for value in text.split(",")]
    parts = text.split(":")
    if len(parts) == 2:
        parts.append("1")
    try:
        first, last, step = map(Decimal, parts)
        count = math.floor((last - first) / step) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if count < 1:
        raise InputError(
            f"Write --grid {name}=FIRST:LAST:STEP, with a step that leads from first to last, not {text!r}."
        )
    return DecimalRange(first, step, count)


def axes(grid: Mapping[str, Iterable[Any]], sample: int | None) -> dict[str, list[Any]]:
    """Return each setting's values as a list. Refuse a grid that is empty, or has too many candidates to try."""
    if not grid:
        raise InputError("A sweep needs a grid, such as --grid fast=5:50:5.")
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"The grid for {name} must be a list of values, not {values!r}.")
    sized: dict[str, Any] = {
        name: values if isinstance(values, Sized) else list(values) for name, values in grid.items()
    }
    sizes = [values.count if isinstance(values, DecimalRange) else len(values) for values in sized.values()]
    total = math.prod(sizes)
    if not total:
        raise InputError("A setting in the grid has no values.")
    if sample is not None and sample < 1:
        raise InputError(f"Sample at least 1 candidate, not {sample}.")
    if max(min(total, sample or total), *sizes) > MOST_CANDIDATES:
        size = f"{total:,}" if total < 10**24 else f"{Decimal(total):.1e}"
        advice = "Take larger steps" + (", or sample it with --random N." if max(sizes) <= MOST_CANDIDATES else ".")
        raise InputError(f"This grid has {size} candidates, and the limit is {MOST_CANDIDATES:,}. {advice}")
    return {name: values.tolist() if isinstance(values, np.ndarray) else list(values) for name, values in sized.items()}


def choices(sizes: Sequence[int], sample: int | None, seed: int) -> NDArray[np.int64]:
    """Return the candidates to try, as a `candidate × setting` array of indexes into each setting's values.

    `sizes` is the number of values of each setting. With `sample`, only so many distinct candidates are drawn at
    random. They come in the grid's order.
    """
    total = math.prod(sizes)
    rng = np.random.default_rng(seed)
    if sample is None or sample >= total:
        return np.indices(sizes).reshape(len(sizes), -1).T
    if total < 2**62:
        return np.stack(np.unravel_index(np.sort(rng.choice(total, sample, replace=False)), sizes), axis=1)
    return np.unique(rng.integers(sizes, size=(sample, len(sizes))), axis=0)
