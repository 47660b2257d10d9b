"""The long proof that the daemon loses and doubles nothing, and that its books heal.

It prints counts, and stops at the first fault.

python benchmarks/soak.py [--quick] [--only PART]
"""

import argparse
import logging
import resource
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from tests.bot.paper import ordeals, unreliable

BROKERS = ("built-in", "alpaca")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small version of each part")
    parts = {part.__name__: part for part in (vendor, years, commits, calls, kills)}
    parser.add_argument("--only", choices=parts, help="one part")
    chosen = parser.parse_args()
    logging.disable()
    print("| Proof | Count | Faults |\n|---|---|---|")
    for name in [chosen.only] if chosen.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), chosen.quick)


def vendor(folder, quick):
    counts = Counter()
    for seed in range(10 if quick else 1000):
        counts += unreliable.heals(folder / "history", seed)
        shutil.rmtree(folder / "history")
    row("An unreliable vendor, against true prices", listed(counts))


def commits(folder, quick):
    days, every = (2, 5) if quick else (4, 1)
    for broker in BROKERS:
        runs = ordeals.fail_each_commit(folder / broker, broker, days, every)
        row(f"A failure at each commit of {days} days, {broker}", f"{runs} runs")


def calls(folder, quick):
    days, every = (2, 5) if quick else (4, 1)
    row(f"Each Alpaca call of {days} days lost, going or coming", f"{ordeals.fail_each_call(folder, days, every)} runs")


def kills(folder, quick):
    for broker in BROKERS:
        counts = ordeals.kill_at_random(folder / broker, broker, 20 if quick else 1000, days=30)
        row(f"SIGKILL at random moments, {broker}", listed(counts))


def years(folder, quick):
    count = 1 if quick else 10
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


def row(proof, count):
    print(f"| {proof} | {count} | none |", flush=True)


if __name__ == "__main__":
    main()
