"""The built-in broker is the backtest's own fill step. Its orders never leave the log."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bot.engine.account import Account
from bot.engine.kernel.loop import Step
from bot.engine.kernel.records import Kind, Reason, words
from bot.paper.brokers.interface import WITHDRAWN, Order


class BuiltIn:
    def follow(self, orders: Sequence[Order]) -> Iterator[Order]:
        return iter(())

    def send(self, orders: Sequence[Order], cash: float) -> Iterator[list[Order]]:
        return iter(())

    def withdraw(self, orders: Sequence[Order]) -> list[Order]:
        return [order._replace(status=WITHDRAWN) for order in orders]

    def disputes(self, held: Mapping[str, float]) -> dict[str, str]:
        return {}

    @staticmethod
    def fill(account: Account, row: int, due: Sequence[Order]) -> list[Order]:
        positions, first = account.positions, len(account.ledger)
        ordered, held = positions["order"].copy(), positions["shares"].copy()
        if not due:  # orders for a later open sit this bar out; stops do not
            positions["order"] = 0.0
            account.run(row, row + 1, steps=Step.FILLS)
            positions["order"] = np.where(positions["shares"] == held, ordered, 0.0)
            return []
        reasons = positions["reason"].tolist()
        account.run(row, row + 1, steps=Step.FILLS)
        columns = {symbol: j for j, symbol in enumerate(account.bars.symbols)}
        outcomes = {columns[order.symbol]: order._replace(sent=float(ordered[columns[order.symbol]])) for order in due}
        for shares, price, j, kind, reason in account.ledger[first:][
            ["shares", "price", "symbol", "kind", "reason"]
        ].tolist():
            if kind == Kind.CUT:
                outcomes[j] = outcomes[j]._replace(detail=words(Reason(reason)))
            elif j in outcomes and reason == reasons[j]:
                outcomes[j] = outcomes[j]._replace(filled=round(outcomes[j].filled + shares, 6), fill_price=price)
        return [order._replace(status=_status(order)) for order in outcomes.values()]


def _status(order: Order) -> str:
    if not order.filled:
        return "unfilled"
    return "filled" if order.filled == order.sent else "cut"
