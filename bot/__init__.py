"""Backtests, sweeps, comparisons and paper trading. Names load on first use, so that the command starts quickly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bot.engine.result import Result
    from bot.engine.rules import Rules
    from bot.research.comparison import compare
    from bot.research.runs import backtest
    from bot.research.search import sweep

__all__ = ["Result", "Rules", "backtest", "compare", "sweep"]

_HOMES = {
    "Result": "bot.engine.result",
    "Rules": "bot.engine.rules",
    "backtest": "bot.research.runs",
    "compare": "bot.research.comparison",
    "sweep": "bot.research.search",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bot' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]
