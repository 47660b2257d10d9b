"""One account's rows in the trade log."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, Table, exists, func, literal, select

from bot.paper.store import tables
from bot.paper.store.database import Database, Row
from bot.paper.store.queries import Query, given, of_account
from bot.paper.store.rows import (
    DEPOSIT,
    MISMATCH,
    PROTECT,
    Checkpoint,
    Command,
    Correction,
    Decision,
    Equity,
    Freeze,
    LedgerEntry,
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
NEWEST = 2**62  # in place of an edition

_ACCOUNT, _ID, _TIME, _AFTER, _UNTIL, _COUNT = map(given, ("account", "id", "time", "after", "until", "count"))
_CLOSED = corrected_equity.c.time


@dataclass(frozen=True)
class AccountLog:
    _database: Database
    name: str

    def checkpoint(self) -> Checkpoint | None:
        """None until the account has opened."""
        return self._checkpoint(lambda: of_account(states))

    def save_checkpoint(self, saved: Checkpoint) -> None:
        self._save(states, saved)

    def snapshot_before(self, time: str) -> Checkpoint | None:
        """The newest earlier checkpoint that was kept. Each is from just after a bar was settled."""
        return self._checkpoint(lambda: _newest_snapshots().where(snapshots.c.time < _TIME).limit(1), time=time)

    def add_snapshot(self, saved: Checkpoint) -> None:
        def too_old() -> Any:
            kept = _newest_snapshots().with_only_columns(snapshots.c.time).limit(SNAPSHOTS_KEPT).correlate(None)
            return snapshots.delete().where(snapshots.c.account == _ACCOUNT, snapshots.c.time.not_in(kept))

        self._save(snapshots, saved)
        self._database.change(too_old, account=self.name)

    def last_upgrade(self) -> Checkpoint | None:
        """The account as an earlier version of sinnbot handed it over."""
        return self._checkpoint(lambda: of_account(upgrades).order_by(upgrades.c.id.desc()).limit(1))

    def add_upgrade(self, saved: Checkpoint) -> None:
        self._save(upgrades, saved)
        self._delete_after(snapshots, "")

    def corrections(self, after_edition: int = 0, until_edition: int = NEWEST) -> list[Correction]:
        """Oldest first."""
        return self._read(
            Correction, lambda: _between(corrections, "edition"), after=after_edition, until=until_edition
        )

    def explained_corrections(self) -> list[tuple[Correction, str, str]]:
        """The corrections that changed the equity, each with the time of the first bar that changed, and the change."""
        found = self.corrections()
        before = [self.first_edition(), *(each.edition for each in found)] if found else []
        return [
            (each, *self.changes(after, each.edition))
            for each, after in zip(found, before, strict=False)
            if each.changed_equity
        ]

    def changes(self, after: int, until: int) -> tuple[str, str]:
        """Between two editions of the bars: the time of the first bar that differs, and the differences in words."""
        rows = self._rows(
            lambda: editions.select().where(editions.c.id > _AFTER, editions.c.id <= _UNTIL).order_by("id"),
            "since",
            "detail",
            after=after,
            until=until,
        )
        return min(since for since, _ in rows), "; ".join(detail for _, detail in rows)

    def add_correction(self, correction: Correction, closes: Iterable[Equity], entries: Iterable[LedgerEntry]) -> None:
        """With the closes and entries after its start as they now are. The snapshots among them no longer hold."""
        self._add(corrections, [correction])
        for table in corrected_equity, corrected_fills, snapshots:
            self._delete_after(table, correction.start or "")
        self._add(corrected_equity, closes)
        self._add_fills(entries)

    def settings(self) -> list[RecordedSettings]:
        """Oldest first."""
        return self._read(RecordedSettings, lambda: of_account(settings).order_by("id"))

    def settings_with(self, settings_id: int) -> RecordedSettings:
        return self._read(RecordedSettings, lambda: settings.select().where(settings.c.id == _ID), id=settings_id)[0]

    def add_settings(self, values: Mapping[str, Any], at: str) -> RecordedSettings:
        self._add(settings, [{"values": values, "at": at}])
        return RecordedSettings(self._database.inserted_id(), self.name, values)

    def commands(self) -> list[Command]:
        """In the order given."""
        return self._read(Command, lambda: of_account(commands).order_by("id"))

    def add_command(self, word: str, at: str, symbol: str | None = None, **details: Any) -> None:
        """`details` are the other fields of a `Command`."""
        self._add(commands, [Command(0, word, at, symbol, **details)], id=None)

    def decisions(self, after: Decision | None = None, until_edition: int = NEWEST) -> list[Decision]:
        """In the order made."""
        return self._read(
            Decision,
            lambda: _decisions().where(decisions.c.id > _ID, decisions.c.edition <= _UNTIL).order_by(decisions.c.id),
            id=after.id if after else 0,
            until=until_edition,
        )

    def last_decision_on(self, symbol: str, until: str | None) -> Decision | None:
        """The newest that concerned a symbol, on or before a date or time."""
        return self._decision(
            lambda: (
                _decisions()
                .where(decisions.c.time < _UNTIL, exists().where(is_target_of_symbol()))
                .order_by(decisions.c.time.desc(), decisions.c.id.desc())
                .limit(1)
            ),
            symbol=symbol,
            until=end_of(until),
        )

    def add_decision(self, decision: Decision) -> Decision:
        """Returns the decision with its id."""
        self._add(decisions, [decision], id=None)
        return decision._replace(id=self._database.inserted_id())

    def targets(self, decision_id: int) -> dict[str, Target]:
        """By symbol."""
        found = self._read(Target, lambda: targets.select().where(targets.c.decision_id == _ID), id=decision_id)
        return {target.symbol: target for target in found}

    def add_targets(self, decision_id: int, said: Iterable[Target]) -> None:
        self._add(targets, said, decision_id=decision_id)

    def figures(self, symbol: str, time: str) -> dict[str, float]:
        """The figures that the last decision on a bar had for one symbol."""
        rows = self._rows(
            lambda: figures_of_symbol().where(decisions.c.time == _TIME), "figures", symbol=symbol, time=time
        )
        return rows[-1][0] if rows else {}

    def orders(self, decision_id: int) -> list[Order]:
        return self._read(
            Order,
            lambda: decided_orders().where(order_status.c.decision_id == _ID).order_by("symbol", "intent"),
            id=decision_id,
        )

    def all_orders(self) -> list[Order]:
        """Those of every decision, without the protective orders."""
        return self._read(Order, lambda: decided_orders().where(order_status.c.account == _ACCOUNT))

    def protective_orders(self, after: str, until: str = "9") -> list[Order]:
        """The orders for the sessions between two bars, in the order made."""

        def query() -> Any:
            first_event = select(func.min(order_events.c.id)).where(order_events.c.order_id == order_status.c.id)
            return _between(order_status, "session").order_by(None).order_by(first_event.scalar_subquery())

        return self._read(Order, query, after=after, until=until)

    def pending_orders(self, checkpoint: Checkpoint | None) -> list[Order]:
        """The orders of the last decision, until the bar that they are due on is settled."""
        if checkpoint and checkpoint.decision and checkpoint.pending:
            return self.orders(checkpoint.decision.id)
        return []

    def add_orders(self, decision_id: int, orders: Iterable[Order]) -> None:
        rows = (each._asdict() | {"session": each.due if each.intent == PROTECT else None} for each in orders)
        self._add(tables.orders, rows, decision_id=decision_id)

    def update_orders(self, orders: Iterable[Order], at: str) -> None:
        self._add(order_events, (each._asdict() | {"order_id": each.id} for each in orders), id=None, at=at)

    def ledger(self) -> list[tuple[int, LedgerEntry]]:
        """Each entry after the edition of the bars under which it was booked."""
        return self._database.read_beside(
            "edition", LedgerEntry, lambda: of_account(ledger).order_by("id"), account=self.name
        )

    def add_entries(self, entries: Sequence[LedgerEntry], edition: int) -> None:
        self._add(ledger, entries, edition=edition)
        self._add_fills(entries)

    def booked_equity(self, after: str = "", until_edition: int = NEWEST) -> list[tuple[int, Equity]]:
        """At each close as it was first booked, oldest first, after the edition under which that was."""

        def query() -> Any:
            equity = tables.equity
            return of_account(equity).where(equity.c.time > _AFTER, equity.c.edition <= _UNTIL).order_by("time")

        return self._database.read_beside("edition", Equity, query, account=self.name, after=after, until=until_edition)

    def equity(self, since: str = "", count: int = -1) -> list[Equity]:
        """At each close as corrected, oldest first. By default there is no limit to their number."""
        return self._read(
            Equity,
            lambda: of_account(corrected_equity).where(_CLOSED >= _TIME).order_by(_CLOSED).limit(_COUNT),
            time=since,
            count=count,
        )

    def latest_equity(self, count: int, until: str = "z") -> list[Equity]:
        """Newest first."""
        return self._read(
            Equity,
            lambda: of_account(corrected_equity).where(_CLOSED <= _UNTIL).order_by(_CLOSED.desc()).limit(_COUNT),
            until=until,
            count=count,
        )

    def add_equity(self, equity: Equity, edition: int) -> None:
        # A time can come twice, if its first bar was misdated and withdrawn.
        self._add(tables.equity, [equity], conflict="IGNORE", edition=edition)
        self._add(corrected_equity, [equity])

    def deposits(self) -> list[LedgerEntry]:
        """The deposits and withdrawals after the starting cash, oldest first."""
        found = self._read(
            LedgerEntry, lambda: of_account(ledger).where(ledger.c.kind == DEPOSIT).order_by("time", "id")
        )
        return [entry for entry in found if not entry.is_opening_deposit]

    def opened(self) -> str:
        """The time of the account's first bar."""
        return str(self._least(tables.equity, "time"))

    def first_edition(self) -> int:
        return int(self._least(tables.equity, "edition"))

    def ordered_fills(self) -> list[tuple[str, str, LedgerEntry]]:
        """Each fill of an order, after the time of the bar on which that was decided and the order's type."""
        rows = self._rows(
            lambda: _ordered_entries().where(ledger.c.kind == "fill"), "ordered", "type", *LedgerEntry._fields
        )
        return [(decided, kind, LedgerEntry(*entry)) for decided, kind, *entry in rows]

    def premature_fills(self) -> list[tuple[str, str]]:
        """The time and symbol of each fill that is earlier than its order allows."""

        def query() -> Any:
            is_on_its_bar = (ledger.c.time <= decisions.c.time) & (ledger.c.edition == decisions.c.edition)
            return _ordered_entries().where(is_on_its_bar | (ledger.c.time < order_status.c.due))

        return self._rows(query, "time", "symbol")

    def busy_decisions(self) -> set[int]:
        """The ids of the decisions that made an order or a request, in any account."""
        rows = self._rows(
            lambda: select(tables.orders.c.decision_id).union(select(targets.c.decision_id).where(has_request()))
        )
        return {decision_id for (decision_id,) in rows}

    def times_frozen(self, why: str) -> list[tuple[str, str]]:
        """The time and symbol of each target that was frozen for this reason."""
        return self._rows(
            lambda: (
                of_account(decisions)
                .join(targets, targets.c.decision_id == decisions.c.id)
                .add_columns(targets.c.symbol)
                .where(
                    targets.c.frozen == given("why"), (targets.c.held != 0) | (targets.c.target != 0) | has_request()
                )
                .order_by(decisions.c.id)
            ),
            "time",
            "symbol",
            why=why,
        )

    def mismatches(self) -> dict[str, Freeze]:
        """The symbols that the last decision could not trade because the broker's books differ from the log."""
        rows = self._rows(lambda: _of_last_decision(targets).where(targets.c.frozen != ""), "symbol", "frozen")
        return {symbol: why for symbol, text in rows if (why := Freeze.from_text(text)).cause == MISMATCH}

    def rejected_now(self) -> dict[str, str]:
        """The symbols in which the broker refused the last decision's order, each with its reason."""
        rows = self._rows(
            lambda: _of_last_decision(order_status).where(order_status.c.status == "rejected"), "symbol", "detail"
        )
        return dict(rows)

    def cost_against_the_open(self) -> float:
        """What the fills of market orders cost beyond the official open, in basis points."""

        def query() -> Any:
            bar, fill = tables.bars.c, ledger.c
            cost = func.sum(fill.shares * (fill.price - bar.open)) / func.sum(func.abs(fill.shares) * bar.open)
            return (
                _ordered_entries()
                .join(tables.bars, (bar.time == fill.time) & (bar.symbol == fill.symbol))
                .where(fill.kind == "fill", order_status.c.type == "market", order_status.c.session.is_(None))
                .with_only_columns(cost)
            )

        return 1e4 * float(self._rows(query)[0][0] or 0)

    def _add_fills(self, entries: Iterable[LedgerEntry]) -> None:
        fills = (each._asdict() | {"fee": each.fee_cents / 100} for each in entries if each.kind == "fill")
        self._add(corrected_fills, fills)

    def _checkpoint(self, query: Query, **values: Any) -> Checkpoint | None:
        rows = self._rows(query, "time", "settings_id", "decision_id", "pending", "state", "edition", **values)
        if not rows:
            return None
        time, settings_id, decision_id, *rest = rows[0]
        decision = self._decision(lambda: _decisions().where(decisions.c.id == _ID), id=decision_id)
        return Checkpoint(time, self.settings_with(settings_id), decision, *rest)

    def _save(self, table: Table, saved: Checkpoint) -> None:
        decision_id = saved.decision.id if saved.decision else None
        self._add(table, [saved], conflict="REPLACE", settings_id=saved.settings.id, decision_id=decision_id)

    def _decision(self, query: Query, **values: Any) -> Decision | None:
        return next(iter(self._read(Decision, query, **values)), None)

    def _least(self, table: Table, column: str) -> Any:
        return self._rows(lambda: select(func.min(table.c[column])).where(table.c.account == _ACCOUNT))[0][0]

    def _delete_after(self, table: Table, time: str) -> None:
        self._database.change(
            lambda: table.delete().where(table.c.account == _ACCOUNT, table.c.time > _TIME),
            account=self.name,
            time=time,
        )

    def _read(self, row_type: type[Row], query: Query, **values: Any) -> list[Row]:
        return self._database.read(row_type, query, account=self.name, **values)

    def _rows(self, query: Query, *fields: str, **values: Any) -> list[Any]:
        return self._database.rows(query, *fields, account=self.name, **values)

    def _add(self, table: Table, rows: Iterable[Any], **shared: Any) -> None:
        self._database.add(table, rows, account=self.name, **shared)


def end_of(time: str | None) -> str:
    """A text that sorts after every time on a date. With no date, it sorts after all times."""
    return f"{time or ''}z"


def decided_orders() -> Select[Any]:
    """The orders that decisions made, which leaves out the protective ones."""
    return order_status.select().where(order_status.c.session.is_(None))


def is_target_of_symbol() -> Any:
    return (targets.c.decision_id == decisions.c.id) & (targets.c.symbol == given("symbol"))


def has_request() -> Any:
    """Whether a step function asked for anything in a target's symbol."""
    return targets.c.request != literal("{}")


def figures_of_symbol() -> Select[Any]:
    """The account's decisions in the order made, with their figures for the symbol that is given."""
    joined = of_account(decisions).join(targets, is_target_of_symbol())
    return joined.add_columns(targets.c.figures).order_by(decisions.c.id)


def _between(table: Table, column: str) -> Select[Any]:
    return of_account(table).where(table.c[column] > _AFTER, table.c[column] <= _UNTIL).order_by(column)


def _newest_snapshots() -> Select[Any]:
    return of_account(snapshots).order_by(snapshots.c.time.desc())


def _of_last_decision(table: Table) -> Select[Any]:
    last = select(states.c.decision_id).where(states.c.account == _ACCOUNT)
    return table.select().where(table.c.decision_id == last.scalar_subquery())


def _ordered_entries() -> Select[Any]:
    """The account's ledger entries that belong to an order, with the bar on which it was decided and its type."""
    return (
        of_account(ledger)
        .join(order_status, order_status.c.id == ledger.c.order_id)
        .join(decisions, decisions.c.id == order_status.c.decision_id)
        .add_columns(decisions.c.time.label("ordered"), order_status.c.type)
        .order_by(ledger.c.id)
    )


def _decisions() -> Select[Any]:
    """The first format recorded no actions: a decision applied its command, unless the decision before it had."""
    earlier = decisions.alias()
    obeyed_before = (
        select(earlier.c.command_id)
        .where(earlier.c.account == _ACCOUNT, earlier.c.id < decisions.c.id)
        .order_by(earlier.c.id.desc())
        .limit(1)
        .correlate(decisions)
    )
    applied = select(func.json_array(func.json_array(commands.c.word))).where(
        commands.c.id == decisions.c.command_id,
        commands.c.word != "pause",
        commands.c.id.is_not(obeyed_before.scalar_subquery()),
    )
    actions = func.coalesce(decisions.c.actions, applied.scalar_subquery(), literal("[]"), type_=tables.ACTIONS)
    others = (column for column in decisions.c if column.key != "actions")
    return select(*others, actions.label("actions")).where(decisions.c.account == _ACCOUNT)
