"""The HTML reports. Each function writes one self-contained file and returns its path.

`command` is the command line that made the result, for whoever wants to make it again.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import settings
from bot.report.html.document import Destination, write_page
from bot.report.html.palette import series_styles, style_of
from bot.report.sections import forecasts, performance, sweeps, trading
from bot.report.sections.provenance import format_strategy, provenance_section, subtitle
from bot.report.sections.verdicts import pairs_section, verdict_section
from bot.research.backtest import Backtest
from bot.research.compare.comparison import Comparison
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from bot.research.wording import counted

__all__ = ["backtest_page", "comparison_page", "forecast_page", "sweep_page"]


def comparison_page(path: Destination, comparison: Comparison, command: str = "") -> Path:
    result = comparison.first_result
    styles = series_styles(comparison.all_results)
    used = {f"Strategy {name}": format_strategy(result.strategy) for name, result in comparison.results.items()}
    used["Seed"] = str(comparison.seed)
    records = []
    for name, skill in comparison.skills.items():
        records.append(forecasts.next_section(skill, styles[name], f"Next close by {name}"))
        records.append(forecasts.skill_section(name, skill, styles[name]))
    sections = [
        verdict_section(comparison, styles),
        performance.statistics_section(comparison, styles),
        pairs_section(comparison, styles),
        performance.returns_section(comparison, styles),
        trading.trading_section(comparison, styles),
        trading.trades_section(comparison, styles),
        *records,
        provenance_section(result.bars, command, used, result.rules, comparison.notes),
    ]
    kind = "Comparison" if len(comparison.results) > 1 else "Backtest"
    title = " against ".join(list(comparison.results)[:2])
    return write_page(path, kind, title, subtitle(result.bars, result.first, result.rules), sections)


def backtest_page(path: Destination, result: Result, command: str = "", seed: int | None = None) -> Path:
    """A comparison of one strategy with its yardsticks."""
    return comparison_page(path, beside_yardsticks(result, seed), command)


def beside_yardsticks(result: Result, seed: int | None = None) -> Comparison:
    held = result.benchmark.yardstick if isinstance(result, Backtest) and result.benchmark else None
    return Comparison.of({result.strategy.name: result}, seed, held)


def sweep_page(path: Destination, sweep: Sweep, command: str = "") -> Path:
    job = sweep.job
    styles = series_styles(sweep.comparison.all_results)
    grid = {key: f"{values[0]}..{values[-1]} ({counted(len(values), 'value')})" for key, values in job.axes.items()}
    used = {"Grid": settings(grid), "Best candidate": format_strategy(sweep.best_candidate[0]), "Seed": str(sweep.seed)}
    sections = [
        sweeps.verdict_section(sweep, styles),
        sweeps.candidates_section(sweep),
        sweeps.walk_section(sweep, styles),
        provenance_section(job.bars, command, used, job.rules, sweep.comparison.notes),
    ]
    return write_page(
        path, "Sweep", sweeps.title_of(sweep), subtitle(job.bars, sweep.best_result.first, job.rules), sections
    )


def forecast_page(
    path: Destination,
    skill: Skill,
    parameters: Mapping[str, Any],
    record: Mapping[str, Any] | None = None,
    importance: pd.DataFrame | None = None,
    command: str = "",
) -> Path:
    """`parameters` are the network's, `record` is from `baselines.record` and `importance` from `importance`."""
    style = style_of("neural")
    sections = [
        forecasts.next_section(skill, style),
        forecasts.skill_section("neural", skill, style),
        forecasts.baselines_section(record) if record else None,
        None if importance is None else forecasts.inputs_section(importance),
        provenance_section(skill.bars, command, {"Network": settings(parameters)}),
    ]
    return write_page(path, "Forecast", f"The {skill.target}", subtitle(skill.bars, skill.first), sections)
