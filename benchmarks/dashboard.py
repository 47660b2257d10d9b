"""How quickly the dashboard answers on a large log, how large its pages are, and whether it holds up a commit.

    python benchmarks/dashboard.py [--quick] [--log FILE]

The log is a replay of `rise-fall` on generated prices. That takes some minutes, so `--log` keeps it for the next run.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from bot.paper.clock import Clock
from bot.paper.replay import replay
from bot.paper.settings import Settings
from bot.paper.store.journal import Journal
from bot.web.access import Access
from bot.web.app import create_app
from tests.bot.paper.world import lively
from tests.bot.web.serving import SECRET, settled

REPEATS, READERS = 9, 8
# Takes the lock that a commit needs ten times a second until its input ends, and prints the longest wait.
WRITER = """
import select, sqlite3, sys, time
log, longest = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None), 0
while not select.select([sys.stdin], [], [], 0.1)[0]:
    began = time.perf_counter()
    log.execute("BEGIN EXCLUSIVE")
    longest = max(longest, time.perf_counter() - began)
    log.execute("ROLLBACK")
print(longest)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--log", type=Path, help="where to keep the log; one that is there is used")
    given = parser.parse_args()
    symbols, rows = (10, 100) if given.quick else (500, 2520)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("SINNBOT_HOME", folder)
        log = given.log or Path(folder, "replay.db")
        if not log.exists():
            bars = lively(0, rows + 1, symbols, splits=0.0002, dividends=0.016, first=date(2010, 1, 4))
            replay(Settings("rise-fall"), bars, log, 0)
        measure(log)


def measure(log):
    with Journal.visiting(log) as journal:
        account, count = journal.accounts()[0], len(journal.symbols())
        print(f"{count} symbols, {len(account.equity()):,} bars, {log.stat().st_size / 1e6:,.0f} MB\n")
    client, name = create_app(log, Access(SECRET), Clock()).test_client(), account.name
    writer = start_writer(log)
    began = time.perf_counter()
    settled(client, "/")
    waited = time.perf_counter() - began
    print("| Page | ms | CPU ms | kB |\n|---|---:|---:|---:|")
    for label, address in {
        "Overview": "/",
        "An account": f"/account?account={name}",
        "A symbol": f"/symbol?account={name}&symbol=S7",
        "`/api/status`": "/api/status",
    }.items():
        wall, cpu, size = zip(*(timed(client, address) for _ in range(REPEATS)), strict=True)
        print(f"| {label} | {statistics.median(wall):.0f} | {statistics.median(cpu):.0f} | {max(size):.0f} |")
    timed(client, f"/fills.csv?account={name}")
    multiprocessing.active_children()  # so that the finished one is counted
    print(f"\nThe yardstick was ready after {waited:.1f} s, for {os.times().children_user:.1f} s of CPU.")
    print(f"Throughout, a commit would have waited at most {float(writer.communicate()[0]) * 1000:.0f} ms.")
    print(f"Under nonstop requests from {READERS} readers, at most {wait_under_load(log, name) * 1000:.0f} ms.")


def wait_under_load(log, name):
    """The longest wait for a commit's lock beside a real server, once its yardstick is ready."""
    command = [Path(sys.executable).with_name("sinnbot"), "paper", "serve", "--db", log, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            while b"not worked out yet" in urllib.request.urlopen(address).read():
                time.sleep(0.5)
            pages = ["", f"account?account={name}", f"symbol?account={name}&symbol=S7", "api/status"] * 25
            writer = start_writer(log)
            with ThreadPoolExecutor(READERS) as pool:
                list(pool.map(lambda page: urllib.request.urlopen(address + page).read(), pages))
            return float(writer.communicate()[0])
        finally:
            server.terminate()


def start_writer(log):
    return subprocess.Popen([sys.executable, "-c", WRITER, log], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def timed(client, address):
    wall, cpu = time.perf_counter(), time.process_time()
    answer = client.get(address)
    assert answer.status_code == 200
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000, len(answer.data) / 1000


if __name__ == "__main__":
    main()
