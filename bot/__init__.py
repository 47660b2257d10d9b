"""Backtests, sweeps, comparisons and paper trading."""

from typing import TYPE_CHECKING

from sinn.lazy import lazy_names

if TYPE_CHECKING:
    from bot.engine.result import Result as Result
    from bot.engine.rules import Rules as Rules
    from bot.research.comparison import compare as compare
    from bot.research.runs import backtest as backtest
    from bot.research.search import sweep as sweep
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "engine.result": "Result",
            "engine.rules": "Rules",
            "research.comparison": "compare",
            "research.runs": "backtest",
            "research.search": "sweep",
        },
    )
