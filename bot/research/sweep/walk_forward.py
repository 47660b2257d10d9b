"""One account that trades each stretch of time with the candidate that was picked for it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bot.engine.result import Result, simulate
from bot.research.sweep.candidates import Job
from strategies.targets import Plan, standing

NAME = "walk-forward"
Choice = tuple[int, ...]


def switches(picks: Mapping[int, Choice]) -> dict[int, Choice]:
    """The first pick, and those that differ from the one before."""
    changed, previous = {}, None
    for row, choice in picks.items():
        if choice != previous:
            changed[row] = choice
        previous = choice
    return changed


def walk_forward_account(job: Job, picks: Mapping[int, Choice]) -> Result:
    """`picks` are by the row at whose close each takes over. It pays to change the holdings that it finds."""
    bars, changes = job.bars, switches(picks)
    starts = list(changes)
    candidates = {row: job.candidate(choice) for row, choice in changes.items()}
    targets, rebalance_rows = np.full(bars.close.shape, np.nan, order="F"), []
    for start, end in zip(starts, [*starts[1:], len(bars)], strict=True):
        plan = candidates[start][0].plan(bars)
        in_force = standing(plan.targets, bars)[start:end]
        # A candidate with no opinion yet holds nothing, whatever the one before it bought.
        inherited = ~np.isnan(targets[start - 1])
        targets[start:end] = np.where(np.isnan(in_force) & inherited, 0.0, in_force)
        rebalance_rows.append(plan.rebalance_rows[(start <= plan.rebalance_rows) & (plan.rebalance_rows < end)])
    strategy, rules = candidates[starts[0]]
    stitched = Plan(targets, np.concatenate(rebalance_rows))
    rule_changes = {row: candidates[row][1] for row in starts[1:]}
    return simulate(replace(strategy, name=NAME), bars, rules, starts[0], stitched, rule_changes=rule_changes)
