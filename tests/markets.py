"""Small worked markets and seeded random ones."""

import numpy as np
import pandas as pd

from data.bars import Bars, Traded
from data.history import FIELDS


def bars_of(start="2024-01-01", freq="B", **symbols):
    """`bars_of(A=[100, 101])`, or `A=dict(close=..., open=..., split=...)`. Open defaults to close; NaN is no bar."""
    columns = [fields if isinstance(fields, dict) else {"close": fields} for fields in symbols.values()]

    def stack(name, default):
        return np.column_stack([np.broadcast_to(c.get(name, default(c)), len(c["close"])) for c in columns]).astype(
            float
        )

    close, open_ = stack("close", lambda c: 0), stack("open", lambda c: c["close"])
    high = stack("high", lambda c: np.maximum(c["close"], c.get("open", c["close"])))
    low = stack("low", lambda c: np.minimum(c["close"], c.get("open", c["close"])))
    rest = stack("volume", lambda c: np.nan), stack("dividend", lambda c: 0), stack("split", lambda c: 1)
    times = pd.date_range(start, periods=len(close), freq=freq)
    return Bars(times, tuple(symbols), Traded(open_, high, low, close, *rest))


def from_returns(returns, start="2000-01-03", freq="B"):
    """Each bar opens at the close before it."""
    close = 100 * np.cumprod(1 + returns, axis=0)
    open_ = np.vstack([np.full(close.shape[1], 100.0), close[:-1]])
    return bars_of(
        start, freq, **{f"S{j:02}": {"close": close[:, j], "open": open_[:, j]} for j in range(close.shape[1])}
    )


def random_walks(seed, rows=1000, symbols=3, **calendar):
    return from_returns(np.random.default_rng(seed).normal(0, 0.015, (rows, symbols)), **calendar)


def rough_market(seed, rows=160, symbols=4, events=True):
    """Late listings, gaps, a long absence, zero-volume bars, splits and dividends."""
    rng = np.random.default_rng(seed)
    fields = {}
    for j in range(symbols):
        absent = rng.random(rows) < 0.04
        absent[: rng.integers(0, 20) * (j % 2)] = True
        absent[90 : 90 + rng.choice([0, 0, 40, rows])] |= j > 1
        absent &= j > 0
        split = np.where((rng.random(rows) < 0.02 * events) & ~absent, rng.choice([2, 1.5, 0.1, 7], rows), 1.0)
        close = rng.uniform(5, 300) * np.exp(np.cumsum(rng.normal(0, 0.03, rows))) / np.cumprod(split)
        close[absent] = np.nan
        open_ = close * np.exp(rng.normal(0, 0.02, rows))
        fields[f"S{j}"] = {
            "close": close,
            "open": open_,
            "high": np.maximum(close, open_) * (1 + rng.random(rows) * 0.03),
            "low": np.minimum(close, open_) * (1 - rng.random(rows) * 0.03),
            "volume": np.where(absent, np.nan, rng.integers(1, 20_000, rows) * (rng.random(rows) > 0.03)),
            "split": split,
            "dividend": np.where((rng.random(rows) < 0.04 * events) & ~absent, close * 0.01, 0.0),
        }
    return bars_of(**fields)


def write_files(bars, folder):
    """One CSV per symbol, in the project's own as-traded form."""
    folder.mkdir(exist_ok=True)
    for j, symbol in enumerate(bars.symbols):
        table = pd.DataFrame({name: values[:, j] for name, values in zip(FIELDS, bars.traded, strict=True)}, bars.times)
        table.dropna(subset="close").to_csv(folder / f"{symbol}.csv", index_label="date")
    return folder


def industries(seed, rows=700, symbols=24, reversal=0.0, **calendar):
    """A market, three industries, and each symbol's own noise, of which the share `reversal` comes back next bar."""
    rng = np.random.default_rng(seed)
    own = rng.normal(0, 0.01, (rows, symbols))
    own[1:] -= reversal * own[:-1].copy()
    common = rng.normal(0, 0.01, (rows, 1)) + rng.normal(0, 0.01, (rows, 3))[:, np.arange(symbols) % 3]
    return from_returns(own + common, **calendar)
