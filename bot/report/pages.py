"""Each function here writes an HTML report as one self-contained file, and returns the file's path.

`command` is the command line that made the result. The page shows it, so that a reader can make the result again.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import settings
from bot.report.html.document import Destination, write_page
from bot.report.html.palette import series_styles, style_of
from bot.report.sections import forecasts, performance, sweeps, trading
from bot.report.sections.analysis import analysis_sections
from bot.report.sections.factors import factors_section
from bot.report.sections.outcomes import outcomes_section
from bot.report.sections.provenance import format_strategy, provenance_section, subtitle
from bot.report.sections.verdicts import pairs_section, verdict_section
from bot.research.analysis import Analysis
from bot.research.backtest import Backtest
from bot.research.compare.comparison import Comparison
from bot.research.forecast.skill import Skill
from bot.research.monte_carlo import MonteCarlo
from bot.research.sweep.result import Sweep
from bot.research.wording import counted

__all__ = ["analysis_page", "backtest_page", "comparison_page", "forecast_page", "monte_carlo_page", "sweep_page"]


def comparison_page(path: Destination, comparison: Comparison, command: str = "") -> Path:
    """Write the HTML report of a comparison to `path`, and return that path."""
    result = comparison.first_result
    styles = series_styles(comparison.all_results)
    facts = {f"Strategy {name}": format_strategy(each.strategy) for name, each in comparison.results.items()}
    facts["Seed"] = str(comparison.seed)
    forecast_sections = []
    for name, skill in comparison.skills.items():
        forecast_sections.append(forecasts.latest_section(skill, styles[name], f"Next close by {name}"))
        forecast_sections.append(forecasts.skill_section(name, skill, styles[name]))
    sections = [
        verdict_section(comparison, styles),
        performance.statistics_section(comparison, styles),
        pairs_section(comparison, styles),
        factors_section(comparison.factors),
        performance.returns_section(comparison, styles),
        trading.trading_section(comparison, styles),
        trading.trades_section(comparison, styles),
        *forecast_sections,
        provenance_section(result.bars, command, facts, result.rules, comparison.notes),
    ]
    kind = "Comparison" if len(comparison.results) > 1 else "Backtest"
    title = " against ".join(list(comparison.results)[:2])
    return write_page(path, kind, title, subtitle(result.bars, result.first, result.rules), sections)


def backtest_page(path: Destination, result: Result, command: str = "", seed: int | None = None) -> Path:
    """Write the HTML report of a backtest, which compares it with its yardsticks, and return the path."""
    return comparison_page(path, beside_yardsticks(result, seed), command)


def beside_yardsticks(result: Result, seed: int | None = None) -> Comparison:
    """Return a comparison of one result with its yardsticks, including the user's benchmark if it has one."""
    held = result.benchmark.yardstick if isinstance(result, Backtest) and result.benchmark else None
    name = result.strategy.name
    factors = {name: result.factors} if isinstance(result, Backtest) and result.factors else {}
    return replace(Comparison.of({name: result}, seed, held), factors=factors)


def monte_carlo_page(
    path: Destination,
    outcomes: MonteCarlo,
    drawdowns: Mapping[float, float],
    command: str = "",
    seed: int | None = None,
) -> Path:
    """Write the HTML report of a Monte Carlo simulation, and return its path. `drawdowns` has each depth's chance."""
    result = outcomes.result
    facts = {"Strategy": format_strategy(result.strategy), "Seed": str(seed or 0)}
    caveats = result.caveats if isinstance(result, Backtest) else ()
    sections = [
        outcomes_section(outcomes, drawdowns),
        provenance_section(result.bars, command, facts, result.rules, caveats),
    ]
    return write_page(
        path, "Monte Carlo", result.strategy.name, subtitle(result.bars, result.first, result.rules), sections
    )


def analysis_page(path: Destination, analysis: Analysis, command: str = "") -> Path:
    """Write the HTML report of a signal's analysis to `path`, and return that path."""
    facts = {"Signal": format_strategy(analysis.signal)}
    sections = [*analysis_sections(analysis), provenance_section(analysis.bars, command, facts, notes=analysis.caveats)]
    return write_page(path, "Signal", analysis.signal.name, subtitle(analysis.bars, analysis.first), sections)


def sweep_page(path: Destination, sweep: Sweep, command: str = "") -> Path:
    """Write the HTML report of a sweep to `path`, and return that path."""
    job = sweep.job
    styles = series_styles(sweep.comparison.all_results)
    grid = {key: f"{values[0]}..{values[-1]} ({counted(len(values), 'value')})" for key, values in job.axes.items()}
    facts = {
        "Grid": settings(grid),
        "Best candidate": format_strategy(sweep.best_candidate[0]),
        "Seed": str(sweep.seed),
    }
    sections = [
        sweeps.verdict_section(sweep, styles),
        sweeps.candidates_section(sweep),
        sweeps.walk_forward_section(sweep, styles),
        provenance_section(job.bars, command, facts, job.rules, sweep.comparison.notes),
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
    """Write the HTML report of the network's forecasts and their accuracy to `path`, and return that path.

    `parameters` are the network's settings. `record` holds the scores of simpler models, from `baselines.record`, and
    `importance` tells how much each input mattered. Each adds a section if it is given.
    """
    style = style_of("neural")
    sections = [
        forecasts.latest_section(skill, style),
        forecasts.skill_section("neural", skill, style),
        forecasts.baselines_section(record) if record else None,
        None if importance is None else forecasts.inputs_section(importance),
        provenance_section(skill.bars, command, {"Network": settings(parameters)}),
    ]
    return write_page(path, "Forecast", f"The {skill.target}", subtitle(skill.bars, skill.first), sections)
