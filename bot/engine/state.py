"""An account's records as plain values, by field name and symbol, so that they can be stored between steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bot.engine.kernel.records import SCRATCH, Array


class AccountState(NamedTuple):
    book: Mapping[str, Any]  # the fields of `Book`
    symbols: Sequence[str]
    prices: Sequence[float]  # the last close known of each
    positions: Mapping[str, Sequence[Any]]  # each field of `Position`, by symbol. Its order's are like "order.shares"

    @property
    def has_moved_stops(self) -> bool:
        """Whether some holding has a new level that no bar has yet been settled with."""
        return any(self.positions["next_stop_loss_price"]) or any(self.positions["next_take_profit_price"])


def fields(records: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each field that is state, with a view of its values."""
    for name in records.dtype.names or ():
        if records[name].dtype.names:
            yield from fields(records[name], f"{name}.")
        elif name not in SCRATCH:
            yield prefix + name, records[name]
