"""Backtests, sweeps, comparisons and paper trading."""

from typing import TYPE_CHECKING

from sinnbot_runtime.lazy import lazy_names

if TYPE_CHECKING:
    from bot.engine.result import Result as Result
    from bot.engine.rules import Rules as Rules
    from bot.research.analysis import analyze as analyze
    from bot.research.backtest import backtest as backtest
    from bot.research.compare.comparison import compare as compare
    from bot.research.forecast.experiment import score as score
    from bot.research.monte_carlo import monte_carlo as monte_carlo
    from bot.research.sweep.search import sweep as sweep
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "engine.result": "Result",
            "engine.rules": "Rules",
            "research.analysis": "analyze",
            "research.compare.comparison": "compare",
            "research.backtest": "backtest",
            "research.forecast.experiment": "score",
            "research.monte_carlo": "monte_carlo",
            "research.sweep.search": "sweep",
        },
    )
