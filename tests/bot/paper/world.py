"""A world for the daemon to live in: a clock, a vendor that publishes files, and optionally an Alpaca."""

import contextlib
import itertools
import os
import sqlite3
from dataclasses import replace
from datetime import date, datetime, timedelta
from unittest import mock

import numpy as np
import pandas as pd

from bot.paper.audit.checks import audit
from bot.paper.clock import Clock
from bot.paper.commands import leave_adjustment, leave_command
from bot.paper.config.reading import read_config
from bot.paper.daemon.service import serving
from bot.paper.store.journal import Journal
from bot.paper.store.rows import ManualAdjustment
from bot.paper.views.status import read_status
from data.calendar import Calendar
from tests.markets import bars_of

NYSE = Calendar()
RISE_FALL = '[accounts.main]\nstrategy = "rise-fall"\nset = { rise = 0.02, fall = 0.02 }\n'
BUSY = '[accounts.main]\nstrategy = "rise-fall"\nset = { rise = 0.004, fall = 0.004 }\n'
HOLD = '[accounts.main]\nstrategy = "hold"\n'
KEYS = {"APCA_API_KEY_ID": "PKTESTKEY", "APCA_API_SECRET_KEY": "a-test-secret"}


class FakeClock(Clock):
    def __init__(self, time):
        self.time, self.slept = time, 0.0

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += timedelta(seconds=seconds)
        self.slept += seconds


def on_sessions(bars, first=date(2024, 1, 2)):
    sessions = NYSE.sessions(first, first + timedelta(days=2 * len(bars) + 10))
    return replace(bars, times=pd.DatetimeIndex(sessions[: len(bars)]))


def worked(**symbols):
    return on_sessions(bars_of(**symbols))


def lively(seed, rows, symbols=3, splits=0.0, dividends=0.0, first=date(2024, 1, 2)):
    """Every symbol has every bar. `splits` and `dividends` are the chance of one on each."""
    rng, fields = np.random.default_rng(seed), {}
    for j in range(symbols):
        split = np.where(rng.random(rows) < splits, rng.choice([2, 3, 0.5], rows), 1.0)
        close = rng.uniform(50, 200) * np.exp(np.cumsum(rng.normal(0.0003, 0.02, rows))) / np.cumprod(split)
        dividend = np.where(rng.random(rows) < dividends, close * 0.005, 0.0)
        opens = close * np.exp(rng.normal(0, 0.005, rows))
        fields[f"S{j}"] = {"close": close, "open": opens, "split": split, "dividend": dividend}
    return on_sessions(bars_of(**fields), first)


class World:
    """`evening(row)` is the usual step: the row is published, it is 20 minutes after its close, and a daemon wakes."""

    def __init__(self, folder, bars, config=RISE_FALL, alpaca=None):
        self.folder, self.bars, self.alpaca = folder, bars, alpaca
        self.prices, self.config_file, self.log = folder / "prices", folder / "sinnbot.toml", folder / "sinnbot.db"
        self.prices.mkdir(parents=True)
        self.clock = FakeClock(datetime.fromisoformat("2040-01-01T00:00Z"))
        self.alerts, self.service, self.session = [], None, None
        self.adjusting = set()  # symbols whose vendor rescales the past at a split, and lists nothing
        self.values = np.stack(bars.traded, axis=2)  # row × symbol × field, for tests to revise
        self._writes = itertools.count(1)
        if alpaca:
            alpaca.now = lambda: self.clock.now()
        self.configure(config)

    def configure(self, text):
        if self.alpaca:
            text = f'alpaca_url = "{self.alpaca.url}"\n{text}broker = "alpaca"\n'
        defaults = {"sources": '["prices"]', "page": '""'}
        top = "".join(f"{key} = {value}\n" for key, value in defaults.items() if f"{key} =" not in text)
        self.config_file.write_text(top + text)
        os.utime(self.config_file, (0, next(self._writes)))

    def day(self, row):
        return self.bars.times[row].date()

    def label(self, row):
        return self.day(row).isoformat()

    def publish(self, row, without=(), window=400):
        rows = slice(max(row + 1 - window, 0), row + 1)
        for j, symbol in enumerate(self.bars.symbols):
            if symbol not in without:
                values, names = self.values[rows, j].copy(), "open,high,low,close,volume,dividend,split"
                if symbol in self.adjusting:
                    splits = values[:, 6].cumprod()
                    values, names = values[:, :4] * (splits / splits[-1])[:, None], "open,high,low,close"
                days = self.bars.times[rows].strftime("%Y-%m-%d")
                lines = (",".join([day, *map(repr, each)]) for day, each in zip(days, values.tolist(), strict=True))
                self.write(symbol, "\n".join([f"date,{names}", *lines, ""]).replace("nan", ""))

    def write(self, symbol, text):
        path = self.prices / f"{symbol}.csv"
        path.write_text(text)
        os.utime(path, (0, next(self._writes)))  # quicker than the file system's own clock

    def after_close(self, row, minutes=20):
        self.clock.time = NYSE.close(self.day(row)) + timedelta(minutes=minutes)
        if self.alpaca:
            self.alpaca.close(dict(zip(self.bars.symbols, self.values[row, :, 3].tolist(), strict=True)))

    def after_open(self, row, minutes=1):
        self.clock.time = NYSE.open(self.day(row)) + timedelta(minutes=minutes)
        if self.alpaca:
            self.alpaca.open(dict(zip(self.bars.symbols, self.values[row, :, 0].tolist(), strict=True)))

    def trading_day(self, row):
        """Set the scene for each wake-up of a session at Alpaca, whose prices go to the low and then to the high."""
        self.after_open(row)
        yield
        self.clock.time += timedelta(minutes=15)
        yield
        for field, minutes_left in (2, 120), (1, 60), (3, 4), (3, 2):
            self.clock.time = NYSE.close(self.day(row)) - timedelta(minutes=minutes_left)
            self.alpaca.move(dict(zip(self.bars.symbols, self.values[row, :, field].tolist(), strict=True)))
            yield
        self.publish(row)
        self.after_close(row)
        yield

    def evening(self, row, without=()):
        self.publish(row, without)
        self.after_close(row)
        return self.wake()

    def moments(self, rows):
        """Set the scene for each wake-up of these days in turn: after the open too, if there is an Alpaca."""
        for row in rows:
            if self.alpaca:
                self.after_open(row)
                yield
            self.publish(row)
            self.after_close(row)
            yield

    def live(self, rows):
        problems = {}
        for _ in self.moments(rows):
            problems = self.wake()
        return problems

    def notify(self, title, body):
        self.alerts.append((title, body))
        return True

    def titles(self, start):
        return [title for title, _ in self.alerts if title.startswith(start)]

    @contextlib.contextmanager
    def serving(self, **options):
        options = {"notifier": lambda *alert: self.notify(*alert), "session": self.session} | options
        with (
            mock.patch.dict(os.environ, KEYS),
            serving(read_config(self.config_file), self.clock, **options) as service,
        ):
            yield service

    @contextlib.contextmanager
    def daemon(self):
        """Within this, one long-lived process does the waking. Otherwise each wake-up is a new one."""
        with self.serving(running=True) as self.service:
            try:
                yield self.service
                self.service.stop()
            finally:
                self.service = None

    def wake(self):
        if self.service:
            return self.service.wake()
        with self.serving() as service:
            return service.wake()

    def sql(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.log)) as connection:
            return connection.execute(query, values).fetchall()

    def fills(self):
        return self.sql("SELECT time, symbol, shares, price FROM fills ORDER BY id")

    def holdings(self):
        return dict(self.sql("SELECT symbol, shares FROM holdings"))

    def books(self):
        """All that must be the same however a run was interrupted. An id begins with the log's own."""
        return (
            self.sql("SELECT account, time, symbol, kind, shares, price, cash_cents FROM ledger ORDER BY 1, id"),
            self.sql("SELECT account, time, cash_cents, equity_cents FROM equity"),
            self.sql(  # after a hitch, a protective order may take a second try
                """SELECT substr(id, -24), due, symbol, shares, status, filled FROM order_status
                WHERE intent != 'protect' ORDER BY 1"""
            ),
        )

    def status(self):
        with Journal.visiting(self.log) as journal:
            return read_status(journal, self.clock.now())

    def command(self, word, symbol=None):
        with Journal.amending(self.log) as journal:
            leave_command(journal, word, self.clock.now(), symbol=symbol)

    def state(self, kind, symbol=None, **details):
        """As `paper correct` does."""
        with Journal.amending(self.log) as journal:
            leave_adjustment(journal, ManualAdjustment(0, kind, symbol, **details), self.clock.now())

    def equity(self, account="main"):
        return self.status()["accounts"][account]["equity"]

    def audit(self, account="main"):
        with Journal.visiting(self.log) as journal:
            return audit(journal)[account]

    def causes(self):
        found = self.audit()
        assert not found.faults, found.faults
        return set(found.causes)

    @contextlib.contextmanager
    def locked(self):
        with contextlib.closing(sqlite3.connect(self.log, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
