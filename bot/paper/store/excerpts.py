"""Parts of the log for the dashboard. A reader blocks the daemon's commits, so each query is short on any log."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, case, func, select, tuple_

from bot.paper.store.accounts import decided_orders, figures_of_symbol, has_request
from bot.paper.store.journal import Journal
from bot.paper.store.queries import given, of_account
from bot.paper.store.rows import LoggedFill, Order
from bot.paper.store.tables import corrected_fills, decisions, membership, order_status, orders, targets

ROWS_AT_ONCE = 1_000

_COUNT = given("count")
_FILL = corrected_fills.c


class Figures(NamedTuple):
    """What a strategy said of one symbol, after one bar."""

    time: str
    values: dict[str, float]


class Motive(NamedTuple):
    """What the decision behind an order had for its symbol."""

    order_id: str
    settings_id: int
    before: float  # the target a bar earlier; on an account's first bar, the same as `target`
    target: float
    membership_changed: bool  # on that bar
    signals: dict[str, float]  # none for an order that only rests on from an earlier decision


class Excerpts:
    """Of one account."""

    def __init__(self, journal: Journal, account: str) -> None:
        self._database = journal.database
        self._account = account

    def latest_fills(self, count: int) -> list[LoggedFill]:
        """Newest first."""
        return self._database.read(
            LoggedFill,
            lambda: of_account(corrected_fills).order_by(_FILL.time.desc(), _FILL.id.desc()).limit(_COUNT),
            account=self._account,
            count=count,
        )

    def all_fills(self) -> Iterator[LoggedFill]:
        """Oldest first. They are read a batch at a time."""

        def query() -> Any:
            is_later = tuple_(_FILL.time, _FILL.id) > tuple_(given("time"), given("id"))
            return of_account(corrected_fills).where(is_later).order_by("time", "id").limit(_COUNT)

        last = {"time": "", "id": 0}
        while rows := self._database.read_beside(
            "id", LoggedFill, query, account=self._account, count=ROWS_AT_ONCE, **last
        ):
            yield from (fill for _, fill in rows)
            last = {"time": rows[-1][1].time, "id": rows[-1][0]}

    def unfilled_orders(self, decisions: int) -> list[tuple[str, Order]]:
        """The last few decisions' orders that ended short of their size, newest first, with the bar decided on."""
        found = self._database.read_beside("time", Order, _short_orders, account=self._account, count=decisions)
        return [(time, order) for time, order in found if not order.is_open and order.status != "filled"]

    def figures_of(self, symbol: str) -> list[Figures]:
        """In the order decided."""
        rows = self._database.rows(figures_of_symbol, "time", "figures", account=self._account, symbol=symbol)
        return [Figures(time, figures) for time, figures in rows if figures]

    def motives(self, order_ids: Sequence[str]) -> list[Motive]:
        return self._database.read(Motive, _motives, account=self._account, ids=json.dumps(order_ids))


def _short_orders() -> Select[Any]:
    order = order_status.c
    recent = of_account(decisions).with_only_columns(decisions.c.id).order_by(decisions.c.id.desc()).limit(_COUNT)
    short = decided_orders().where(order.decision_id.in_(recent), order.filled != order.shares)
    return short.order_by(order.decision_id.desc(), order.symbol)


def _motives() -> Any:
    earlier = decisions.alias()
    earlier_target = targets.alias()
    decision_before = (
        select(earlier.c.id)
        .where(earlier.c.account == given("account"), earlier.c.time < decisions.c.time)
        .order_by(earlier.c.time.desc(), earlier.c.id.desc())
        .limit(1)
        .correlate(decisions)
    )
    target_before = select(earlier_target.c.target).filter_by(
        symbol=orders.c.symbol, decision_id=decision_before.scalar_subquery()
    )
    changes = select(membership.c.symbol, membership.c.time)
    return (
        select(
            orders.c.id.label("order_id"),
            decisions.c.settings_id,
            func.coalesce(target_before.scalar_subquery(), targets.c.target).label("before"),
            targets.c.target,
            tuple_(orders.c.symbol, decisions.c.time).in_(changes).label("membership_changed"),
            case((has_request(), targets.c.figures)).label("signals"),
        )
        .join_from(orders, decisions, decisions.c.id == orders.c.decision_id)
        .join(targets, (targets.c.decision_id == decisions.c.id) & (targets.c.symbol == orders.c.symbol))
        .where(orders.c.id.in_(select(func.json_each(given("ids")).table_valued("value"))))
    )
