"""A history plays a script to the daemon and to the oracle, and compares the accounts that they end with."""

import contextlib
import random
import traceback
from collections import Counter
from datetime import timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import numpy as np

from bot.paper.clock import Clock
from data.history import CLOSE, DIVIDEND, SPLIT
from sinnbot_runtime.errors import InputError
from tests.bot.paper.ordeals import Crash
from tests.bot.paper.resting import strategy
from tests.bot.paper.resting.oracle import RULES, Oracle
from tests.bot.paper.resting.script import (
    FALSE_PRICES,
    FIRST,
    HELD_BACK,
    LONG_OUTAGE,
    MENDED_ERRORS,
    SYMBOLS,
    Hour,
    Script,
)
from tests.bot.paper.unreliable import Error, UnreliableWorld, dying_at_commits
from tests.commands import sinnbot

NEW_YORK = ZoneInfo("America/New_York")
PATIENCE_OVER = 65  # minutes after a close, when a daemon has stopped waiting for late bars
LARGE_WITHDRAWAL = 75_000  # An account can pay it once, often only by selling, and never twice.


class History:
    """One seed's history. `events` replaces the script's own, to find out which of them a fault needs."""

    def __init__(self, folder, seed, events=None):
        self.script = script = Script(seed)
        self.events = script.events if events is None else events
        self.world = UnreliableWorld(folder, script.bars, "", seed)
        self.world.values = script.values
        self.oracle = Oracle(script.values.shape[:2], script.parameters)
        self.counts = Counter()
        self.diary = []  # what was done and when, as lines of text
        self.faults = []
        self._deaths = random.Random(seed)
        self._process = contextlib.ExitStack()  # holds the running daemon, if there is one
        self._is_down = False
        self._published = FIRST  # the newest row in the vendor's files
        self._overnight = []  # the vendor's errors that last beyond the next open
        self._unseen = set()  # the columns whose newest bar those errors keep from the daemon
        self._patience = 45
        self._file_deposits = {}

    def play(self):
        """Play the whole history, and return its faults."""
        try:
            with self._process:
                self._add_file_deposit(FIRST + 2, 1000)
                self._configure()
                for row in range(FIRST, len(self.world.bars)):
                    self._play_row(row)
            self._compare()
        except Exception:
            self.faults.append(traceback.format_exc(limit=-3))
        return self.faults

    def _play_row(self, row):
        world = self.world
        events = {hour: [each for each in self.events if (each.row, each.hour) == (row, hour)] for hour in Hour}
        world.after_open(row)
        self._play_events(events[Hour.SESSION], minutes=160)
        world.after_close(row, PATIENCE_OVER)
        self._end_gap()
        self._is_down = self._is_in_long_outage(row)
        self._play_events(events[Hour.CLOSE], minutes=10)
        self._published = row
        if not self._is_in_long_outage(row):
            world.publish(row)
        self._play_events(events[Hour.NIGHT], minutes=900)
        if not events[Hour.NIGHT]:
            self._wake()
        if not self._is_down:
            self.oracle.decide(row, self._unseen)
        self._play_events(events[Hour.DAWN], minutes=10)

    def _is_in_long_outage(self, row):
        return row in LONG_OUTAGE and any(each.kind == "long outage" for each in self.events)

    def _play_events(self, events, minutes):
        """Play the events of one part of the day in turn, at random times within the next `minutes`."""
        for event in events:
            rng = random.Random(event.draw)
            self.world.clock.time += timedelta(minutes=rng.uniform(0, minutes / len(events)))
            self.counts[event.kind] += 1
            self._note(f"{event.kind.upper()} (row {event.row})")
            if event.kind in MENDED_ERRORS:
                self._err_and_mend(event, rng)
            elif event.hour == Hour.CLOSE and event.kind != "new parameter":
                self._begin_gap(event)
            else:
                for play in self._play_command, self._play_money, self._play_edit, self._play_other:
                    play(event, rng)
            if event.hour != Hour.CLOSE and not event.kind.endswith("halt"):
                self._wake()

    def _err_and_mend(self, event, rng):
        """Let the daemon see a vendor's error, and mend it. Some appear only after the true bar has been decided on."""
        world = self.world
        if rng.random() < 0.25:
            self._wake()
        error = self._draw_error(event, rng)
        self._note(f"{world.symbols[error.column]} has the {error}")
        world.errors.append(error)
        world.publish(event.row)
        self._wake()
        world.errors.remove(error)
        world.publish(event.row)
        self._note("the vendor mends it")

    def _draw_error(self, event, rng):
        """Return the error for an event. Most are in the newest bar."""
        row = event.row - rng.choice([0, 0, 0, 1, 3])
        error = Error(event.kind, event.column, row, range(event.row, event.row + 1), CLOSE, rng.choice([0.5, 2]))
        if event.kind in FALSE_PRICES:
            sizes = {"false high": [1.04, 1.18], "false low": [0.96, 0.85]}.get(event.kind, [0.9, 0.97, 1.03, 1.1])
            return error._replace(kind="bad tick", field=FALSE_PRICES[event.kind], size=rng.choice(sizes))
        if event.kind == "100-fold price":
            field = rng.choice([CLOSE, *FALSE_PRICES.values()])
            return error._replace(kind="bad tick", field=field, size=rng.choice([0.01, 100]))
        if event.kind == "missing event":  # It is the newest dividend or split of any symbol.
            listed = np.argwhere(self.world.values[: event.row + 1, :, [DIVIDEND, SPLIT]] != (0, 1)).tolist()
            row, column, is_split = listed[-1] if listed else (row, event.column, False)
            return error._replace(kind="late event", row=row, column=column, field=SPLIT if is_split else DIVIDEND)
        return error

    def _begin_gap(self, event):
        """Begin a time without the daemon, or a vendor's error that is not mended before the next open."""
        row = event.row
        error = Error("missing bar", event.column, row, range(row, row + 1), CLOSE, 100)
        match event.kind:
            case "down" | "long outage":
                self._is_down = True
                self._process.close()
            case "vendor outage":
                self._overnight = [error._replace(column=column) for column in range(SYMBOLS)]
            case "false dividend for 53 bars":
                self.world.errors.append(error._replace(kind="false dividend", days=range(row, row + 53), size=1))
            case kind if kind in HELD_BACK:
                self._overnight = [error._replace(kind="bad tick") if "100-fold" in kind else error]
                self._note(f"in {self.world.symbols[event.column]}")
        self._unseen = {each.column for each in self._overnight}
        self.world.errors += self._overnight

    def _end_gap(self):
        self.world.errors = [each for each in self.world.errors if each not in self._overnight]
        self._overnight = []
        self._unseen = set()
        self._is_down = False

    def _play_command(self, event, rng):
        oracle = self.oracle
        column = event.column
        match event.kind:
            case "pause" | "flatten":
                self._command(event.kind)
            case "flatten a symbol":
                self._command("flatten", column)
            case "flatten a symbol, pause, resume":
                self._commands(rng, ("flatten", column), ("pause", None), ("resume", None))
            case "pause and resume" if not oracle.paused:
                self._commands(rng, ("pause", None), ("resume", None))
            case "flatten and resume" if column not in oracle.kept_out:
                only = column if oracle.paused or oracle.flattened or rng.random() < 0.5 else None
                self._commands(rng, ("flatten", only), ("resume", only))
            case "lift" if oracle.paused or oracle.flattened:
                self._command("resume")
            case "lift" if oracle.kept_out:
                self._command("resume", min(oracle.kept_out))

    def _commands(self, rng, *commands):
        """Give some commands in turn, mostly with a tick between them."""
        for index, (word, column) in enumerate(commands):
            if index and rng.random() < 0.8:
                self._wake()
            self._command(word, column)

    def _command(self, word, column=None):
        symbol = None if column is None else self.world.symbols[column]
        self._note(f"paper {word} {symbol or ''}")
        self.world.command(word, symbol)
        self.oracle.obey(word, column)
        self.counts[f"commands: {word}"] += 1

    def _play_money(self, event, rng):
        """In a backtest, a deposit is dated by the close at which it arrives, and a withdrawal by the one before."""
        amount = rng.randrange(500, 4000)
        match event.kind:
            case "deposit":
                self._deposit(amount)
                self.oracle.deposits[event.row + 1] += amount
            case "withdrawal":
                self._deposit(-amount)
                self.oracle.deposits[event.row] -= amount
            case "future deposit":
                self._add_file_deposit(event.row + rng.randint(1, 2), amount)
            case "large withdrawal twice":
                self._deposit(-LARGE_WITHDRAWAL)
                self.oracle.deposits[event.row] -= LARGE_WITHDRAWAL
                self._deposit(-LARGE_WITHDRAWAL, after_tick=rng.random() < 0.5, is_allowed=False)

    def _deposit(self, amount, after_tick=True, is_allowed=True):
        if after_tick:
            self._wake()
        words = [amount] if amount > 0 else [-amount, "--withdraw"]
        with mock.patch.object(Clock, "now", self.world.clock.now):
            ran = sinnbot("paper", "deposit", *words, "--db", self.world.log)
        self._note(f"paper deposit {amount} {ran.err.strip()}")
        if (ran.code == 0) != is_allowed:
            self.faults.append(f"A deposit of {amount:,} was {'refused' if is_allowed else 'accepted'}.")

    def _add_file_deposit(self, row, amount):
        self._file_deposits[row] = self._file_deposits.get(row, 0) + amount
        self.oracle.deposits[row] += amount
        lines = [f"{self.world.label(row)},{amount}\n" for row, amount in sorted(self._file_deposits.items())]
        (self.world.folder / "deposits.csv").write_text("".join(["date,amount\n", *lines]))

    def _play_edit(self, event, rng):
        match event.kind:
            case "comment":
                self._configure(after="# a comment\n")
            case "new patience":
                self._patience = rng.randrange(10, 45)
                self._configure()
            case "new parameter":
                self.oracle.parameters["gap"] = rng.choice([0.005, 0.01, 0.03])
                self._configure()
            case "switch to hold":
                self.oracle.switches_to_hold = True
                self._configure()
            case "edit taken back":
                self._edit_and_take_back(gap=0.001)
            case "strategy taken back":
                self._edit_and_take_back(is_hold=True)
            case "broken config":
                self._edit_and_take_back(after="no_such_key = 1\n")

    def _edit_and_take_back(self, **edit):
        self._wake()
        self._configure(**edit)
        with contextlib.suppress(InputError):  # A process that starts with a broken config exits.
            self._wake()
        self._configure()

    def _configure(self, is_hold=False, after="", **parameters):
        """Write the config that the oracle expects, or else one with these changes."""
        values = ", ".join(f"{name} = {value!r}" for name, value in (self.oracle.parameters | parameters).items())
        account = f"strategy = '{strategy.__file__}:restless'\nset = {{ {values} }}\n"
        if is_hold or self.oracle.switches_to_hold:
            account = 'strategy = "hold"\n'
        top = RULES | {"live": True, "patience_minutes": self._patience}
        lines = [f"{key} = {str(value).lower()}\n" for key, value in top.items()]
        self.world.configure("".join([*lines, 'deposits = "deposits.csv"\n[accounts.main]\n', account, after]))
        self._note(f"the config is saved with {(account + after).splitlines()[-1]}")

    def _play_other(self, event, rng):
        world = self.world
        match event.kind:
            case "restart":
                self._process.close()
            case "return":
                self._end_gap()
                world.publish(self._published)
            case "rename":
                self._wake()
                old = world.symbols[event.column]
                new = world.symbols[event.column] = f"NEW{event.column}"
                (world.prices / f"{old}.csv").unlink()
                world.publish(self._published)
                world.state("rename", old, new_symbol=new)
                self._note(f"paper correct --symbol {old} --rename {new}")

    def _wake(self):
        """Have a tick, unless the daemon is down. A process that dies at a commit is started again at once."""
        world = self.world
        while not self._is_down:
            world.clock.time += timedelta(seconds=5)
            try:
                with dying_at_commits(self._deaths, 0.005):
                    if self.script.is_daemon and not world.service:
                        world.service = self._process.enter_context(world.serving(running=True))
                        self._process.callback(setattr, world, "service", None)
                    problems = world.wake()
            except Crash as crash:
                self._process.__exit__(Crash, crash, None)
                self.counts["death at a commit"] += 1
                self._note("the process dies at a commit")
            else:
                self._note(f"tick {problems or ''}")
                return

    def _note(self, text):
        self.diary.append(f"{self.world.clock.now().astimezone(NEW_YORK):%a %Y-%m-%d %H:%M} {text}")

    def _compare(self):
        world = self.world
        expected = self.oracle.backtest(world, FIRST)
        account = world.status()["accounts"]["main"]
        if account["time"] != world.label(-1):
            self.faults.append(f"The account stands at {account['time']}.")
        if abs(account["equity"] - expected.equity.iloc[-1]) >= 1:
            self.faults.append(f"Equity is {account['equity']:,.2f}, not {expected.equity.iloc[-1]:,.2f}.")
        wanted = Counter(dict(zip(world.symbols, expected.positions.iloc[-1].tolist(), strict=True)))
        held = Counter(world.holdings())
        self.faults += [
            f"It holds {held[symbol]} {symbol}, not {wanted[symbol]}."
            for symbol in sorted(held.keys() | wanted.keys())
            if abs(held[symbol] - wanted[symbol]) > 0.001
        ]
        self._count_and_list_fills(expected)

    def _count_and_list_fills(self, expected):
        """Count the daemon's fills by kind, and end the diary with the fills on which it and the oracle differ."""
        world = self.world
        fills = world.sql(
            """SELECT f.time, f.symbol, f.shares, f.price, f.reason, f.decided, o.type
            FROM corrected_fills f LEFT JOIN orders o ON o.id = f.order_id"""
        )
        rows = {world.label(row): row for row in range(len(world.bars))}
        for time, _, _, _, reason, decided, order_type in fills:
            self.counts[f"fills: {order_type if decided and order_type else reason}"] += 1
            self.counts["fills: after resting for more than a bar"] += rows[time] - rows.get(decided, np.inf) > 1
        booked = {_fill_text(*fill[:4]): fill[4] for fill in fills}
        wanted = {
            _fill_text(f"{fill.time:%Y-%m-%d}", fill.symbol, fill.shares, fill.price): fill.reason
            for fill in expected.fills.itertuples()
        }
        for fill in sorted(booked.keys() ^ wanted.keys()):
            whose = f"the daemon ({booked[fill]})" if fill in booked else f"the oracle ({wanted[fill]})"
            self.diary.append(f"{fill}: only {whose}")


def _fill_text(day, symbol, shares, price):
    return f"{day} column {symbol[-1]} {shares:+.3f} at {price:.3f}"


def fewest_events(folder, seed):
    """Leave out each event of a failing history in turn, and return those without which it did not fail."""
    events = Script(seed).events
    for index, event in reversed(list(enumerate(events))):
        fewer = [each for each in events if each != event]
        if History(folder / str(index), seed, fewer).play():
            events = fewer
    return events
