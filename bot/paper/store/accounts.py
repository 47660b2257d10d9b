"""This module reads and writes one account's rows in the trade log.

An edition is the stored bars as they stood between two corrections. Editions are numbered from 0, and most of an
account's rows record which one was in force when they were written.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from sqlalchemy import Table, desc, func, literal, select

from bot.paper.store import tables
from bot.paper.store.database import Database, Row
from bot.paper.store.joins import OrderContext, OrderFill, decided_targets, order_contexts, order_fills
from bot.paper.store.queries import Source, matching, of_account
from bot.paper.store.rows import (
    DEPOSIT,
    MISMATCH,
    PROTECT,
    Checkpoint,
    Command,
    Correction,
    Decision,
    Equity,
    Figures,
    Freeze,
    JsonMapping,
    LedgerEntry,
    LoggedFill,
    Order,
    RecordedSettings,
    Target,
)
from bot.paper.store.tables import (
    commands,
    corrected_equity,
    corrected_fills,
    corrections,
    decisions,
    editions,
    equity,
    ledger,
    order_events,
    order_status,
    settings,
    snapshots,
    states,
    targets,
    upgrades,
)

SNAPSHOTS_KEPT = 12
SINGLE_RESUMES = "one resume lifts one thing after command"  # a key in the table `meta`, whose value is an id
NEWEST = 2**62  # As an edition, this stands for whichever is the newest.


@dataclass(frozen=True)
class AccountLog:
    """The part of the trade log that belongs to the account `name`."""

    _database: Database
    name: str

    def checkpoint(self) -> Checkpoint | None:
        """Return where the account has got to, or None if it has not opened yet."""
        return self._checkpoint(states)

    def save_checkpoint(self, saved: Checkpoint, table: Table = states) -> None:
        """Store where the account has got to, in place of the checkpoint before. `table` may name another store."""
        decision_id = saved.decision.id if saved.decision else None
        self._add(table, [saved], conflict="REPLACE", settings_id=saved.settings.id, decision_id=decision_id)

    def snapshot_before(self, time: str) -> Checkpoint | None:
        """Return the newest snapshot from before `time`, from which a correction can rebuild the account, or None."""
        earlier = [each for each in self._snapshot_times() if each < time]
        return self._checkpoint(snapshots, time=earlier[-1]) if earlier else None

    def add_snapshot(self, saved: Checkpoint) -> None:
        """Keep a checkpoint from just after a bar was settled, for later corrections. The oldest ones are deleted."""
        self.save_checkpoint(saved, snapshots)
        for old in self._snapshot_times()[:-SNAPSHOTS_KEPT]:
            self._database.change(
                lambda account, time: snapshots.delete().filter_by(account=account, time=time),
                account=self.name,
                time=old,
            )

    def last_upgrade(self) -> Checkpoint | None:
        """Return the account as an earlier version of sinnbot last handed it over, or None if none ever did."""
        return self._checkpoint(upgrades)

    def add_upgrade(self, saved: Checkpoint) -> None:
        """Keep the checkpoint that an earlier version of sinnbot left, and delete the snapshots of that version."""
        self.save_checkpoint(saved, upgrades)
        self._delete_after(snapshots, "")

    def corrections(self) -> list[Correction]:
        """Return each rebuild of the account on corrected bars, oldest first."""
        return self._read(Correction, corrections)

    def explained_corrections(self) -> list[tuple[Correction, str, str]]:
        """Return each correction that changed the equity, with its first changed bar's time and what changed."""
        made = self.corrections()
        before = [self.first_edition(), *(each.edition for each in made)] if made else []
        return [
            (each, *self.changes(after, each.edition))
            for each, after in zip(made, before, strict=False)
            if each.changed_equity
        ]

    def changes(self, after: int, until: int) -> tuple[str, str]:
        """Compare two editions (versions) of the bars. Return the first time that differs, and the changes in words."""
        rows = self._rows(
            lambda after, until: editions.select().where(editions.c.id > after, editions.c.id <= until).order_by("id"),
            "since",
            "detail",
            after=after,
            until=until,
        )
        times, details = zip(*rows, strict=True)
        return min(times), "; ".join(details)

    def add_correction(self, correction: Correction, closes: Iterable[Equity], entries: Iterable[LedgerEntry]) -> None:
        """Record a rebuild of the account, and replace its corrected equity and fills from the rebuild's start on.

        `closes` and `entries` are what the rebuild gave. Snapshots after its start no longer hold, and are deleted.
        """
        self._add(corrections, [correction])
        for table in corrected_equity, corrected_fills, snapshots:
            self._delete_after(table, correction.start or "")
        self._add(corrected_equity, closes)
        self._add_fills(entries)

    def settings(self) -> list[RecordedSettings]:
        """Return all the settings that the account has had, oldest first."""
        return self._read(RecordedSettings, settings)

    def settings_with(self, settings_id: int) -> RecordedSettings:
        """Return the recorded settings that have this id."""
        return self._read(RecordedSettings, settings, id=settings_id)[0]

    def add_settings(self, values: JsonMapping, at: str) -> RecordedSettings:
        """Record that the account has new settings, and return them with the id that they were given."""
        self._add(settings, [{"values": values, "at": at}])
        return RecordedSettings(self._database.inserted_id(), self.name, values)

    def commands(self) -> list[Command]:
        """Return all the commands to this account, in the order in which they were given.

        Up to sinnbot 2.0.0 a `resume` without a symbol lifted everything, so one from that time reads as "resume all".
        """
        last_old = int(self._database.value(tables.meta, "value", key=SINGLE_RESUMES) or NEWEST)
        return [
            each._replace(word="resume all") if each.id <= last_old and str(each) == "resume" else each
            for each in self._read(Command, commands)
        ]

    def add_command(self, word: str, at: str, symbol: str | None = None, **details: Any) -> None:
        """Leave a command, such as "pause", for the next tick. `details` are the other fields of a `Command`."""
        self._add(commands, [details], word=word, at=at, symbol=symbol)

    def decisions(self, after: Decision | None = None, until_edition: int = NEWEST) -> list[Decision]:
        """Return the account's decisions in the order made: all, or those after a decision and up to an edition."""
        return self._read(
            Decision,
            lambda id, until: (
                of_account(decisions).where(decisions.c.id > id, decisions.c.edition <= until).order_by("id")
            ),
            id=after.id if after else 0,
            until=until_edition,
        )

    def last_decision_on(self, symbol: str, until: str | None) -> Decision | None:
        """Return the newest decision that concerned a symbol, on or before the date or time `until` if given."""
        return self._database.first(
            Decision,
            lambda until: (
                matching(decided_targets, "account", "symbol")
                .where(decided_targets.c.time < until)
                .order_by(desc("time"), desc("id"))
                .limit(1)
            ),
            account=self.name,
            symbol=symbol,
            until=end_of(until),
        )

    def add_decision(self, decision: Decision, targets: Iterable[Target], orders: Iterable[Order]) -> Decision:
        """Record a decision with its targets and its orders, and return the decision with the id that it was given."""
        self._add(decisions, [decision], id=None)
        decision_id = self._database.inserted_id()
        self._add(tables.targets, targets, decision_id=decision_id)
        self.add_orders(decision_id, orders)
        return decision._replace(id=decision_id)

    def targets(self, decision_id: int) -> dict[str, Target]:
        """Return what one decision saw and wanted, by symbol."""
        return {target.symbol: target for target in self._database.read(Target, targets, decision_id=decision_id)}

    def figures(self, symbol: str, **only: str) -> dict[str, Figures]:
        """Return the strategy's forecasts, levels or signals for a symbol, by the time of the bar decided on.

        If a bar had several decisions, the last one with figures counts. Pass `time=` to read only one bar's.
        """
        rows = self._rows(decided_targets, "time", "figures", symbol=symbol, **only)
        return {time: figures for time, figures in rows if figures}

    def orders(self, decision_id: int) -> list[Order]:
        """Return the orders that one decision made, by symbol. Protective orders are not among them."""
        made = self._database.read(Order, order_status, decision_id=decision_id, session=None)
        return sorted(made, key=attrgetter("symbol", "intent"))

    def all_orders(self) -> list[Order]:
        """Return the orders of all the account's decisions. Protective orders are not among them."""
        return self._read(Order, order_status, session=None)

    def unfilled_orders(self, count: int) -> list[tuple[str, Order]]:
        """Return the last `count` decisions' orders that ended short, newest first, each after the bar decided on."""

        def query(count: Any) -> Any:
            order = order_status.c
            recent = of_account(decisions).with_only_columns(decisions.c.id).order_by(desc("id")).limit(count)
            short = order_status.select().where(order.decision_id.in_(recent), order.filled != order.shares)
            return short.filter_by(session=None).order_by(desc("decision_id"), "symbol")

        rows = self._database.read_beside("time", Order, query, account=self.name, count=count)
        return [(time, order) for time, order in rows if not order.is_open and order.status != "filled"]

    def protective_orders(self, after: str, until: str = "9") -> list[Order]:
        """Return the orders that stood for stops at an outside broker between two bars, oldest first."""

        def query(after: Any, until: Any) -> Any:
            order = order_status.c
            first_event = select(func.min(order_events.c.id)).where(order_events.c.order_id == order.id)
            in_sessions = of_account(order_status).where(order.session > after, order.session <= until)
            return in_sessions.order_by(first_event.scalar_subquery())

        return self._read(Order, query, after=after, until=until)

    def pending_orders(self, checkpoint: Checkpoint) -> list[Order]:
        """Return the orders of the checkpoint's decision, or none once the bar that they were due on is settled."""
        return self.orders(checkpoint.decision.id) if checkpoint.decision and checkpoint.pending else []

    def add_orders(self, decision_id: int, orders: Iterable[Order]) -> None:
        """File new orders under a decision. A protective order also records the session that it is for."""
        rows = (each._asdict() | {"session": each.due if each.intent == PROTECT else None} for each in orders)
        self._add(tables.orders, rows, decision_id=decision_id)

    def update_orders(self, orders: Iterable[Order], at: str) -> None:
        """Record the new status and the filled shares of orders that are already in the log."""
        self._add(order_events, (each._asdict() | {"order_id": each.id} for each in orders), id=None, at=at)

    def order_contexts(self, order_ids: Sequence[str]) -> list[OrderContext]:
        """Return what the decision behind each of these orders recorded, so that its reason can be put in words."""
        return self._read(OrderContext, order_contexts, ids=json.dumps(order_ids))

    def ledger(self) -> list[tuple[int, LedgerEntry]]:
        """Return each ledger entry in the order booked, after the edition (version) of the bars that was in force."""
        return self._database.read_beside("edition", LedgerEntry, ledger, account=self.name)

    def add_entries(self, entries: Sequence[LedgerEntry], edition: int) -> None:
        """Add entries to the ledger, under the edition (version) of the bars that they were worked out from."""
        self._add(ledger, entries, edition=edition)
        self._add_fills(entries)

    def latest_fills(self, count: int) -> list[LoggedFill]:
        """Return the account's last `count` fills as corrected, newest first."""
        return self._read(
            LoggedFill,
            lambda count: of_account(corrected_fills).order_by(desc("time"), desc("id")).limit(count),
            count=count,
        )

    def order_fills(self) -> list[OrderFill]:
        """Return each fill of an order as first booked, for the audit. Stops that the engine filled are left out."""
        return self._read(OrderFill, order_fills)

    def booked_equity(self, after: str = "", until_edition: int = NEWEST) -> list[tuple[int, Equity]]:
        """Return each close after a time as it was first booked, paired with its edition (version) of the bars."""
        return self._database.read_beside(
            "edition",
            Equity,
            lambda after, until: (
                of_account(equity).where(equity.c.time > after, equity.c.edition <= until).order_by("time")
            ),
            account=self.name,
            after=after,
            until=until_edition,
        )

    def equity(self, since: str = "", count: int = -1) -> list[Equity]:
        """Return the corrected equity at each close from `since` on, oldest first. A `count` limits their number."""
        return self._read(
            Equity,
            lambda since, count: (
                of_account(corrected_equity).where(corrected_equity.c.time >= since).order_by("time").limit(count)
            ),
            since=since,
            count=count,
        )

    def latest_equity(self, count: int, until: str = "z") -> list[Equity]:
        """Return the corrected equity at the last `count` closes up to the time `until`, newest first."""
        return self._read(
            Equity,
            lambda until, count: (
                of_account(corrected_equity).where(corrected_equity.c.time <= until).order_by(desc("time")).limit(count)
            ),
            until=until,
            count=count,
        )

    def add_equity(self, close: Equity, edition: int) -> None:
        """Record the account's value at a close, both in the permanent history and in the corrected one."""
        # A time can come twice, if its first bar was misdated and withdrawn.
        self._add(equity, [close], conflict="IGNORE", edition=edition)
        self._add(corrected_equity, [close])

    def deposits(self) -> list[LedgerEntry]:
        """Return the deposits and withdrawals after the starting cash, oldest first."""
        entries = self._read(LedgerEntry, lambda: of_account(ledger).filter_by(kind=DEPOSIT).order_by("time", "id"))
        return [entry for entry in entries if not entry.is_opening_deposit]

    def opened(self) -> str:
        """Return the time of the account's first bar."""
        return str(self._least("time"))

    def first_edition(self) -> int:
        """Return the edition (version) of the bars that was in force when the account opened."""
        return int(self._least("edition"))

    def busy_decisions(self) -> set[int]:
        """Return the ids of the decisions, in any account, that made an order or in which a step function asked."""

        def query() -> Any:
            with_requests = select(targets.c.decision_id).where(targets.c.request != literal("{}"))
            return select(tables.orders.c.decision_id).union(with_requests)

        return set(self._database.column(query))

    def frozen_targets(self, cause: str) -> list[tuple[int, Target]]:
        """Return each target that could lead to no order for this cause, after the id of its decision."""
        return self._database.read_beside("decision_id", Target, decided_targets, account=self.name, frozen=cause)

    def mismatches(self) -> dict[str, Freeze]:
        """Return the symbols that the last decision could not trade because the broker's books differ from the log."""
        rows = self._database.rows(targets, "symbol", "frozen", decision_id=self._last_decision_id())
        return {symbol: freeze for symbol, freeze in rows if freeze and freeze.cause == MISMATCH}

    def rejected_now(self) -> list[Order]:
        """Return the orders that the broker has refused since the last decision was made."""
        return self._database.read(Order, order_status, decision_id=self._last_decision_id(), status="rejected")

    def _last_decision_id(self) -> Any:
        """Return the id of the account's last decision, or None, without decoding its whole checkpoint."""
        return self._database.value(states, "decision_id", account=self.name)

    def _snapshot_times(self) -> list[str]:
        """Return the times of the bars from which a snapshot of the account is kept, oldest first."""
        return sorted(self._database.column(snapshots, "time", account=self.name))

    def _add_fills(self, entries: Iterable[LedgerEntry]) -> None:
        """Copy the fills among these ledger entries to the table of corrected fills, whose fees are not in cents."""
        fills = (each._asdict() | {"fee": each.fee_cents / 100} for each in entries if each.kind == "fill")
        self._add(corrected_fills, fills)

    def _checkpoint(self, table: Table, **only: str) -> Checkpoint | None:
        """Return the account's last checkpoint in a table, with its settings and its decision looked up, or None."""
        rows = self._rows(table, "time", "settings_id", "decision_id", "pending", "state", "edition", **only)
        if not rows:
            return None
        time, settings_id, decision_id, *rest = rows[-1]
        decision = self._database.first(Decision, decisions, id=decision_id)
        return Checkpoint(time, self.settings_with(settings_id), decision, *rest)

    def _least(self, column: str) -> Any:
        """Return the least value of a column over the account's closes as first booked."""
        return self._database.value(
            lambda account: select(func.min(equity.c[column])).filter_by(account=account), account=self.name
        )

    def _delete_after(self, table: Table, time: str) -> None:
        """Delete the account's rows in a working table that are later than `time`."""
        self._database.change(
            lambda account, time: table.delete().where(table.c.account == account, table.c.time > time),
            account=self.name,
            time=time,
        )

    def _read(self, row_type: type[Row], source: Source, **values: Any) -> list[Row]:
        """Read this account's rows from a table or a query, as named tuples."""
        return self._database.read(row_type, source, account=self.name, **values)

    def _rows(self, source: Source, *fields: str, **values: Any) -> list[Any]:
        """Read some columns of this account's rows from a table or a query, as plain tuples."""
        return self._database.rows(source, *fields, account=self.name, **values)

    def _add(self, table: Table, rows: Iterable[Any], **shared: Any) -> None:
        """Insert rows that belong to this account. The `shared` values go into every row."""
        self._database.add(table, rows, account=self.name, **shared)


def end_of(time: str | None) -> str:
    """Return a text that sorts after every stored time on a date, to end a range. With no date, it sorts after all."""
    return f"{time or ''}z"
