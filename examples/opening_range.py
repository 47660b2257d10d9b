"""An opening-range breakout, for bars of up to 30 minutes.

Try: sinnbot backtest examples/opening_range.py:breakout five_minute/ --zone UTC --regular-hours
"""

import numpy as np

from strategies import buy, flatten, per_bar


def breakout(bars, minutes: int = 30, exit_minutes: int = 45):
    """Buy the first rise above the range of the day's first `minutes`, with a stop under it. Sell by the close.

    Selling starts `exit_minutes` before the close. The default is enough on 5-minute bars that come 15 minutes late.
    A holding stays overnight if its bars are missing in that time, or the daemon is down.
    """

    def by_day(values):
        """Group a `time × symbol` array by trading day, so that running highs and lows restart each morning."""
        return bars.frame(values).groupby(bars.local_times.normalize())

    since_open = bars.minutes_since_open[:, None]
    to_close = bars.minutes_to_close[:, None]
    is_opening = (since_open > 0) & (since_open <= minutes) & ~np.isnan(bars.close)
    top = by_day(np.where(is_opening, bars.high, -np.inf)).cummax().to_numpy()
    floor = by_day(np.where(is_opening, bars.low, np.inf)).cummin().to_numpy()
    is_above = (since_open > minutes) & (bars.close > top) & np.isfinite(top)
    has_broken_out = by_day(is_above).cummax().to_numpy()
    has_failed = by_day(has_broken_out & (bars.close <= top)).cummax().to_numpy()  # it fell back into the range today
    return per_bar(
        step,
        breaks_out=is_above & ~has_failed & (to_close > 2 * exit_minutes),
        floor=floor,
        is_late=bars.minutes_to_close <= exit_minutes,
        share=1 / len(bars.symbols),
    )


def step(bar, position, account):
    """Buy a breakout with a stop at the bottom of the opening range, and close the position late in the day."""
    if position.shares and bar.is_late:
        return flatten()
    if bar.breaks_out and not position.shares:
        return buy(weight=bar.share, stop_loss_price=bar.floor)
