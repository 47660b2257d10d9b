"""These queries join several of the trade log's tables, to trace fills and orders back to their decisions."""

from typing import Any, NamedTuple

from sqlalchemy import func, select, tuple_

from bot.paper.store.queries import of_account
from bot.paper.store.rows import Figures, RequestFields
from bot.paper.store.tables import bars, decisions, ledger, membership, orders, targets

_with_targets = decisions.join(targets, targets.c.decision_id == decisions.c.id)
_is_decision_of_order = decisions.c.id == orders.c.decision_id
# This has a row for each symbol in each decision, with the columns of both the decision and the target.
decided_targets = _with_targets.select().subquery()


class OrderFill(NamedTuple):
    """A fill as first booked, with what the audit needs to know of its order."""

    time: str
    symbol: str
    shares: float
    price: float
    ordered: str  # the time of the bar on which the order was decided
    type: str  # the order's type
    session: str | None  # Only a protective order has one.
    open: float | None  # the open of the fill's bar, as first seen
    is_premature: bool  # whether the fill is earlier than its order allows


class OrderContext(NamedTuple):
    """What the decision behind an order recorded for the order's symbol, from which its reason is put in words."""

    order_id: str
    settings_id: int
    before: float  # the target a bar earlier, or on an account's first bar the same as `target`
    target: float
    membership_changed: bool  # whether the symbol joined or left the members on that bar
    request: RequestFields | None  # This is empty for an order that only rests on from an earlier decision.
    figures: Figures


def order_fills() -> Any:
    """Select each fill of an account's orders, in the order booked and with the columns of `OrderFill`."""
    fill = ledger.c
    is_on_its_bar = (fill.time <= decisions.c.time) & (fill.edition == decisions.c.edition)
    is_premature = is_on_its_bar | (fill.time < func.coalesce(orders.c.session, decisions.c.due))
    return (
        of_account(ledger)
        .add_columns(decisions.c.time.label("ordered"), orders.c.type, orders.c.session)
        .add_columns(bars.c.open, is_premature.label("is_premature"))
        .join_from(ledger, orders, orders.c.id == fill.order_id)
        .join(decisions, _is_decision_of_order)
        .outerjoin(bars, (bars.c.time == fill.time) & (bars.c.symbol == fill.symbol))
        .order_by(fill.id)
    )


def order_contexts(ids: Any) -> Any:
    """Select the columns of `OrderContext` for some of an account's orders. `ids` stands for a JSON list of ids."""
    earlier = decisions.alias()
    decision_before = (
        of_account(earlier)
        .with_only_columns(earlier.c.id)
        .where(earlier.c.time < decisions.c.time)
        .order_by(earlier.c.time.desc(), earlier.c.id.desc())
        .limit(1)
        .correlate(decisions)
    )
    target_before = select(targets.alias().c.target).filter_by(
        symbol=orders.c.symbol, decision_id=decision_before.scalar_subquery()
    )
    changes = select(membership.c.symbol, membership.c.time)
    return (
        select(
            orders.c.id.label("order_id"),
            _with_targets,
            func.coalesce(target_before.scalar_subquery(), targets.c.target).label("before"),
            tuple_(orders.c.symbol, decisions.c.time).in_(changes).label("membership_changed"),
        )
        .select_from(_with_targets.join(orders, _is_decision_of_order))
        .where(
            targets.c.symbol == orders.c.symbol,
            orders.c.id.in_(select(func.json_each(ids).table_valued("value"))),
        )
    )
