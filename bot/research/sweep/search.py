"""A sweep: one backtest for each candidate setting, of which only a few figures are kept."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.inputs.rates import refuse_unknown_rates
from bot.engine.rules import Rules, number_type
from bot.research.benchmark import BenchmarkSource
from bot.research.run import define_run
from bot.research.setup import prepare, refuse_look_ahead, require_memory
from bot.research.significance import trials
from bot.research.sweep.candidates import Job
from bot.research.sweep.grid import axes, choices
from bot.research.sweep.result import Sweep
from bot.research.sweep.workers import Finished, Scores, on_cluster, on_cores, room_for_scores
from data.bars import Bars, WatchSources
from data.members import MembersSource
from data.readers.series import SeriesSources
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.progress import report
from sinnbot_runtime.threads import thread_count
from strategies.contract import Strategy
from strategies.loading import StrategyLike
from strategies.parameters import read_value

WORTH_FORKING = 0.05  # a sweep with fewer seconds of work than this stays in one process
BATCH_SECONDS = 0.25
BATCHES_EACH = 16  # each worker gets at least this many, so that they all finish together
MOST_BATCHES = 10_000


def _report_progress(done: int, total: int) -> None:
    report("Sweeping", done, total)


def sweep(
    strategy: StrategyLike,
    bars: Bars,
    grid: Mapping[str, Iterable[Any]],
    *,
    random: int | None = None,
    start: Any = None,
    end: Any = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    check: bool = True,
    members: MembersSource | None = None,
    series: SeriesSources | None = None,
    watch: WatchSources | None = None,
    benchmark: BenchmarkSource | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], None] = _report_progress,
    **rules: Any,
) -> Sweep:
    """Backtest every combination in `grid`, or `random` of them. A name in it is a parameter or a trading rule.

    Other keywords are those of `backtest`. Ctrl-C returns the candidates that had finished.
    """
    setup = prepare(bars, start, end, members, series, watch, benchmark, rules)
    bars = setup.bars
    chosen, base_rules = define_run(strategy, set, setup.rules, seed)
    # The rules are passed on as they were read, so that no worker has to open a file of deposits.
    given_rules = {name: getattr(base_rules, name) for name in setup.rules}
    workers = thread_count(workers)
    require_memory(bars, [chosen] * (1 if cluster else workers), f"A sweep of {chosen.name}")
    values = {name: _read_axis(chosen, name, given) for name, given in axes(grid, random).items()}
    job = Job(chosen, bars, setup.first, set or {}, given_rules, seed, values)
    planned = choices([len(each) for each in values.values()], random, seed or 0)
    first_rules = job.candidate(planned[0]).rules
    if check:
        for choice in planned[[0, -1]]:
            refuse_look_ahead(job.candidate(choice).strategy, bars)

    scores = room_for_scores(len(planned))
    done = np.zeros(len(planned), bool)
    try:
        progress(0, len(planned))
        for batch in _score_all(job, planned, scores, workers, cluster):
            done[batch] = True
            refuse_unknown_rates(bars, first_rules, int(scores["first"][batch].min()))
            progress(int(np.count_nonzero(done)), len(planned))
    except KeyboardInterrupt:
        if not done.any():
            raise
    finished = slice(None) if done.all() else done
    job = replace(job)  # a copy without the indicators, which the result should not keep alive
    result = Sweep(job, planned[finished], scores[finished], len(planned), setup.benchmark, seed or 0)
    if check:  # a leak that only some settings have tends to win
        refuse_look_ahead(result.best_candidate.strategy, bars)
    varied = {name: (values[name], taken) for name, taken in zip(values, result.choices.T, strict=True)}
    trials.record_many(chosen, bars, base_rules, varied, result.sharpes)
    return result


def _score_all(job: Job, planned: NDArray[np.int64], scores: Scores, workers: int, cluster: str | None) -> Finished:
    """Fill in the score of every planned candidate, and yield each batch of rows as it is finished.

    The first few candidates run in this process. That loads what all of them need, and shows how long one takes, from
    which the size of the batches follows.
    """
    timed = min(1 if cluster else 3, len(planned))
    seconds_each = math.inf
    for row in range(timed):
        began = time.perf_counter()
        scores[row : row + 1] = job.score(planned[row : row + 1])
        seconds_each = min(seconds_each, time.perf_counter() - began)
        yield slice(row, row + 1)
    left = len(planned) - timed
    size = min(int(BATCH_SECONDS / seconds_each), left // (BATCHES_EACH * workers))
    size = max(1, size, left // MOST_BATCHES)
    batches = [slice(row, row + size) for row in range(timed, len(planned), size)]
    if cluster:
        yield from on_cluster(job, planned, scores, batches, cluster)
    else:
        processes = min(workers, len(batches)) if seconds_each * left > WORTH_FORKING else 1
        yield from on_cores(job, planned, scores, batches, processes)


def _read_axis(strategy: Strategy, name: str, values: list[Any]) -> list[Any]:
    """Return the values of one axis of a grid, in the type of that parameter or rule.

    Refuse a rule that cannot be swept.
    """
    if name == "risk_free":
        raise InputError("risk_free changes the yardstick, not the trades, so it cannot be swept.")
    if name in ("deposit", "deposit_every", "deposits") and name not in strategy.parameters:
        raise InputError(f"{name} cannot be swept: candidates are ranked by returns that leave deposits out.")
    if name in strategy.parameters or not hasattr(Rules, name):
        return [strategy.read(name, value) for value in values]
    return [read_value(name, number_type(name), value) for value in values]
