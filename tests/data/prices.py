"""Generated prices, and the ways in which they reach a user."""

import numpy as np
import pandas as pd

import data


def walk(rows=60, start=100.0, swing=0.01, seed=0, times=None):
    """Bars that open near the close before."""
    rng = np.random.default_rng(seed)
    times = pd.bdate_range("2023-01-02", periods=rows) if times is None else times
    close = start * np.exp(np.cumsum(rng.normal(0, swing, len(times))))
    open_ = np.r_[start, close[:-1]] * np.exp(rng.normal(0, swing / 5, len(times)))
    high, low = np.maximum(open_, close) * (1 + swing), np.minimum(open_, close) / (1 + swing)
    volume = rng.integers(500_000, 1_500_000, len(times)).astype(float)
    columns = {"open": open_, "high": high, "low": low, "close": close, "volume": volume}
    return pd.DataFrame(columns, pd.DatetimeIndex(times, name="date"))


def with_adjusted_close(frame, yields, base=1.0):
    """As a vendor computes it from each row's dividend / close, with the newest one `base` times its close."""
    growth = np.cumprod(1 + np.asarray(yields))
    return frame.assign(adj_close=frame.close * growth / growth[-1] * base)


def history(frame, **options):
    return data.Bars.from_frames({"A": frame}, **options).history("A")


def saved(folder, **frames):
    for symbol, frame in frames.items():
        frame.to_csv(folder / f"{symbol}.csv")
    return folder
