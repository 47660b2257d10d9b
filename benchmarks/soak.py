"""The long proof that the daemon loses and doubles nothing, and that its books heal.

It prints counts, and stops at the first fault. Only the part `resting` goes on, and lists the seeds that fail.

python benchmarks/soak.py [--quick] [--only PART] [--seeds FIRST:END]
python benchmarks/soak.py --show SEED [--shrink]
"""

import argparse
import logging
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
# The oracle's backtests stay out of your own trial log.
os.environ.setdefault("SINNBOT_HOME", f"{tempfile.gettempdir()}/sinnbot-benchmarks")

from tests.bot.paper import ordeals, unreliable
from tests.bot.paper.resting.history import History, fewest_events

BROKERS = ("built-in", "alpaca")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small version of each part")
    parts = {part.__name__: part for part in (vendor, years, commits, calls, kills, resting)}
    parser.add_argument("--only", choices=parts, help="one part")
    parser.add_argument("--seeds", type=seed_range, metavar="FIRST:END", help="the histories of `vendor` and `resting`")
    parser.add_argument("--show", type=int, metavar="SEED", help="print all that happens in one history of `resting`")
    parser.add_argument(
        "--shrink", action="store_true", help="with --show, leave out the events that a fault can do without"
    )
    chosen = parser.parse_args()
    chosen.seeds = chosen.seeds or range(10 if chosen.quick else 1000)
    logging.disable()
    if chosen.show is not None:
        show(chosen.show, chosen.shrink)
        return
    print("| Proof | Count | Faults |\n|---|---|---|")
    for name in [chosen.only] if chosen.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), chosen)


def seed_range(text):
    first, end = text.split(":")
    return range(int(first), int(end))


def vendor(folder, chosen):
    counts = Counter()
    for seed in chosen.seeds:
        counts += unreliable.heals(folder / "history", seed)
        shutil.rmtree(folder / "history")
    row("An unreliable vendor, against true prices", listed(counts))


def resting(folder, chosen):
    counts = Counter()
    failing = []
    for seed in chosen.seeds:
        history = History(folder / "history", seed)
        if faults := history.play():
            failing.append(seed)
            print(f"Seed {seed}:", *faults, file=sys.stderr, flush=True)
        counts += history.counts
        shutil.rmtree(folder / "history")
    happened = listed({"histories": len(chosen.seeds)} | dict(sorted(counts.items())))
    row("Resting orders, against a backtest on true bars", happened, len(failing) or "none")
    if failing:
        sys.exit(f"Failing seeds: {' '.join(map(str, failing))}")


def show(seed, shrink):
    with tempfile.TemporaryDirectory() as folder:
        history = History(Path(folder, "shown"), seed, fewest_events(Path(folder), seed) if shrink else None)
        faults = history.play()
    print("Under paper run" if history.script.is_daemon else "Under paper once", *history.diary, sep="\n")
    print(*faults or ["No fault."], sep="\n")


def commits(folder, chosen):
    days, every = (2, 5) if chosen.quick else (4, 1)
    for broker in BROKERS:
        runs = ordeals.fail_each_commit(folder / broker, broker, days, every)
        row(f"A failure at each commit of {days} days, {broker}", f"{runs} runs")


def calls(folder, chosen):
    days, every = (2, 5) if chosen.quick else (4, 1)
    row(f"Each Alpaca call of {days} days lost, going or coming", f"{ordeals.fail_each_call(folder, days, every)} runs")


def kills(folder, chosen):
    for broker in BROKERS:
        counts = ordeals.kill_at_random(folder / broker, broker, 20 if chosen.quick else 1000, days=30)
        row(f"SIGKILL at random moments, {broker}", listed(counts))


def years(folder, chosen):
    count = 1 if chosen.quick else 10
    memory = []
    world, counts = ordeals.run_for_years(folder, 252 * count, each_year=lambda: memory.append(peak_memory()))
    assert not world.audit("hold").faults
    row(f"{count} years in one process", listed(counts))
    row("Causes that the audit names", ", ".join(sorted(world.causes())))
    assert memory[-1] < 1.1 * memory[0], memory
    row("Peak memory after the first and the last year", f"{memory[0]:.0f} and {memory[-1]:.0f} MiB")


def peak_memory():
    """In MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def listed(counts):
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def row(proof, count, faults="none"):
    print(f"| {proof} | {count} | {faults} |", flush=True)


if __name__ == "__main__":
    main()
