import functools

from strategies import hold
from strategies.loading import find


def test_only_the_built_in_hold_buys_once():
    @functools.wraps(hold)
    def halved(bars):
        return hold(bars) / 2

    assert find("hold").buy_once and find(hold).buy_once
    assert not any(find(other).buy_once for other in (halved, lambda bars: hold(bars), "crossover"))
