import arch.bootstrap
import numpy as np
import pytest
from scipy.signal import lfilter

from bot.research.significance.bootstrap import optimal_block_length


@pytest.mark.parametrize("count", [60, 333, 1000])
@pytest.mark.parametrize("memory", [-0.5, 0, 0.3, 0.8, 0.99])
def test_the_block_length_is_that_of_arch(count, memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(count).standard_t(4, count))
    assert optimal_block_length(series) == pytest.approx(arch.bootstrap.optimal_block_length(series)["circular"][0])
