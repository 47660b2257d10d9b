"""The long proof that the daemon loses and doubles nothing. It prints counts, and stops at the first fault.

python benchmarks/soak.py [--quick]
"""

import argparse
import logging
import resource
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from tests.bot.paper import ordeals

BROKERS = ("built-in", "alpaca")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a small version of each part")
    quick = parser.parse_args().quick
    logging.disable()
    print("| Proof | Count | Faults |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, (days, every) = Path(name), (2, 5) if quick else (4, 1)
        years(folder / "years", 1 if quick else 10)
        for broker in BROKERS:
            runs = ordeals.fail_each_commit(folder / f"commits-{broker}", broker, days, every)
            row(f"A failure at each commit of {days} days, {broker}", f"{runs} runs")
        runs = ordeals.fail_each_call(folder / "calls", days, every)
        row(f"Each Alpaca call of {days} days lost, going or coming", f"{runs} runs")
        for broker in BROKERS:
            counts = ordeals.kill_at_random(folder / f"kills-{broker}", broker, 20 if quick else 1000, days=30)
            row(f"SIGKILL at random moments, {broker}", listed(counts))


def years(folder, count):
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
