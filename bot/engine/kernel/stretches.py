"""These searches pass quickly over the long stretches of an array in which nothing happens."""

from bot.engine.kernel.records import Floats
from sinnbot_runtime.compiling import inlined

STRETCH = 32  # values that are tested together


@inlined
def first_outside(values: Floats, low: float, high: float) -> int:
    """Return the index of the first value below `low` or above `high`, or else the length. A NaN is neither.

    The loop visits every value instead of stopping at the first, because only then can LLVM vectorise it.
    """
    first = len(values)
    for i in range(len(values)):
        is_outside = (values[i] < low) | (values[i] > high)
        first = min(first, i if is_outside else len(values))
    return first


@inlined
def next_outside(values: Floats, low: float, high: float, after: int) -> int:
    """Return the first index past `after` whose value is below `low` or above `high`, or else the length."""
    for start in range(after + 1, len(values), STRETCH):
        stretch = values[start : start + STRETCH]
        offset = first_outside(stretch, low, high)
        if offset < len(stretch):
            return start + offset
    return len(values)
