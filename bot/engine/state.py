"""An account's records as plain values, by field name and symbol, so that they can be stored between steps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class AccountState(NamedTuple):
    book: Mapping[str, Any]  # the fields of `Book`
    symbols: Sequence[str]
    prices: Sequence[float]  # the last close known of each
    positions: Mapping[str, Sequence[Any]]  # each field of `Position`, by symbol. Its order's are like "order.shares"

    @property
    def has_moved_stops(self) -> bool:
        """Whether some holding has a new level that no bar has yet been settled with."""
        return any(self.positions["next_stop_loss_price"]) or any(self.positions["next_take_profit_price"])
