"""The config file that `paper init` writes."""

import json
import os
from pathlib import Path

from data.readers.files.names import resolve
from sinnbot_runtime.errors import InputError

_TEXT = """\
# Paper accounts. The trade log is kept beside this file, and paths are relative to it.
# A running daemon picks up any change to it, and the log records what changed.

# Tickers in capitals, files or folders. None means the built-in sample, which never grows.
sources = {sources}

# Any flag of `sinnbot backtest` that sets a trading rule works here, or inside one account.
cash = 100_000
# stop_loss = 0.1

# feed = "alpaca"  # where tickers come from: yahoo, alpaca, alpaca-iex or alpaca-realtime
# interval = "5m"  # trade during the day, on bars of 1 to 60 minutes. A log keeps the interval that it began with
# members = "members.csv"  # who may be traded when, as for --members
# series = {{ vix = "vix.csv" }}  # dated numbers or events that strategies may read, as for --series
# watch = ["SPY"]  # bars that they may read but not trade, as for --watch
# exchange = "XNYS"  # the calendar of files; each ticker follows its own
# closed = [2030-01-09]  # closures that the calendar does not know

# For alerts, put Apprise URLs in the environment variable SINNBOT_ALERTS.
# To have an outside service notice a dead host, put its URL in SINNBOT_HEARTBEAT.

[accounts.neural]
strategy = "neural"

[accounts.rise-fall]
strategy = "rise-fall"
set = {{ rise = 0.05, fall = 0.05 }}

[accounts.hold]
strategy = "hold"

# An account keeps the broker that it opened with, so Alpaca's paper API needs one of its own,
# and APCA_API_KEY_ID and APCA_API_SECRET_KEY in the environment.
# [accounts.alpaca]
# strategy = "rise-fall"
# broker = "alpaca"
"""


def write_config(path: Path, sources: list[str]) -> None:
    """Write a starting config that trades these sources. An existing file is never replaced."""
    names = [_as_seen_from(path.parent, source) for source in sources]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEXT.format(sources=json.dumps(names, ensure_ascii=False)))
    except FileExistsError:
        raise InputError(f"{path} already exists. Edit it, or name another with --config.") from None


def _as_seen_from(folder: Path, source: str) -> str:
    """Return a source of the command line as a config in `folder` must name it: a ticker, or a path from there."""
    if isinstance(ticker := resolve(source), str):
        return ticker
    path = Path(source).expanduser()
    if path.is_absolute():
        return path.as_posix()
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    return relative if "/" in relative else f"./{relative}"  # a slash keeps it from being read as a ticker
