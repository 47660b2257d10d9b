"""Passing quickly over the long stretches of an array in which nothing happens."""

from bot.engine.kernel.records import Floats
from sinnbot_runtime.compiling import inlined

STRETCH = 32  # values that are tested together


@inlined
def stays_within(values: Floats, low: float, high: float) -> bool:
    """Whether no value is below `low` or above `high`. A NaN is neither.

    The loop counts the outliers instead of stopping at the first, because only then can LLVM vectorise it.
    """
    outliers = 0
    for i in range(len(values)):
        outliers += (values[i] < low) | (values[i] > high)
    return outliers == 0
