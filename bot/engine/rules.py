"""The trading rules a user can set. Flags, Python keywords and config keys all come from this one list."""

import contextlib
import math
import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Real
from types import NoneType
from typing import Any, get_args

from sinnbot_runtime.errors import InputError, unknown_name_error

LEAST_SLIPPAGE_BPS = 5.0
# The yearly rates. In place of a number, each may be the name of a series, or a text such as "bills,spread=0.015".
RATES = ("interest", "risk_free", "margin_rate", "borrow_fee")
_SPREAD = re.compile(r",\s*spread=([^,]*)")
# The rules that shape a strategy's trades. A yardstick runs without them.
STRATEGY_RULES = (
    "shares", "stop_loss", "trailing_stop", "take_profit", "max_position", "max_exposure", "halt_drawdown",
    "max_positions", "gross_limit", "maintenance_margin",
)  # fmt: skip
PERIODS = {"week": "W", "month": "M", "quarter": "Q", "year": "Y"}  # as pandas names them


def _rule(default: Any, meaning: str, low: float = 0.0, high: float = math.inf) -> Any:
    """Declare a numeric or yes-or-no trading rule, with its default, its text for `--help` and its allowed range."""
    return field(default=default, metadata={"help": meaning, "low": low, "high": high})


def _text(default: str | None, meaning: str, metavar: str) -> Any:
    """Declare a trading rule whose value is text, with its default, and its text and placeholder for `--help`."""
    return field(default=default, metadata={"help": meaning, "metavar": metavar})


@dataclass(frozen=True)
class Rules:
    """The settings of an account that are not the strategy's: its cash, costs, stops and limits.

    Rates and limits are fractions (0.05 is 5%), unless the name says basis points. A rule that is None is off.
    """

    cash: float = _rule(100_000.0, "Starting cash.", 0.01, 1e12)
    deposit: float = _rule(0.0, "Pay this in each period; a negative amount is withdrawn.", -1e12, 1e12)
    deposit_every: str = _text("month", "That period.", "|".join(PERIODS))
    deposits: str | None = _text(None, "Pay in by a table of dates and amounts.", "FILE")
    fee_bps: float = _rule(0.0, "Fee on each fill, in basis points.", high=1000)
    fee_per_share: float = _rule(0.0, "Fee on each share traded.")
    min_fee: float = _rule(0.0, "Smallest fee on a fill.")
    slippage_bps: float | None = _rule(
        None, "How far a fill moves against you, in basis points. By default 5, or its impact if more.", high=1000
    )
    whole_shares: bool = _rule(False, "Round orders down to whole shares.")
    shares: float | None = _rule(None, "Hold this many shares for any non-zero target.", 1e-6, 1e9)
    max_volume: float | None = _rule(0.1, "Largest share of a bar's volume to trade; 0 for no cap.", high=1)
    interest: float | str = _rule(0.0, "Yearly interest on cash (0.03 is 3%), or a series of it.", high=1)
    short: bool = _rule(False, "Allow negative targets.")
    borrow_fee: float | str = _rule(0.0, "Yearly fee on the value sold short, or a series of it.", high=1)
    stop_loss: float | None = _rule(None, "Close a position this far behind its entry (0.1 is 10%).", 1e-9, 1)
    trailing_stop: float | None = _rule(None, "Close a position this far behind its best price.", 1e-9, 1)
    take_profit: float | None = _rule(None, "Close a position this far ahead of its entry.", 1e-9)
    cooldown: int = _rule(21, "Bars for which a stopped symbol stays locked.", high=1e9)
    max_position: float | None = _rule(None, "Cap each target at this weight.", 1e-9, 10)
    max_exposure: float | None = _rule(None, "Scale targets down to this gross weight.", 1e-9, 10)
    max_positions: int | None = _rule(None, "Open no position while there are this many.", 1, 1e9)
    gross_limit: float = _rule(1.0, "The most gross weight that a strategy may have. Above 1, it borrows.", 1e-9, 10)
    margin_rate: float | str = _rule(
        0.06, "Yearly interest on what is borrowed, or a series of it, such as bills.csv,spread=0.015.", high=1
    )
    maintenance_margin: float | None = _rule(
        None, "Sell once equity is under this share of the positions. By default 0.25, or less above 2 times.", 1e-9, 1
    )
    halt_drawdown: float | None = _rule(None, "Close everything and stop after this drawdown.", 1e-9, 1)
    risk_free: float | str = _rule(
        0.0,
        "Yearly rate that Sharpe, Sortino and alpha must beat, or a series of it. By default, the interest.",
        high=1,
    )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not _RULES[name].default:
                _check(_RULES[name], value)
        # A file of deposits is read now, so that the rules alone decide a result, whatever becomes of the file.
        if self.deposits is not None:
            from data.readers.deposits import as_text

            object.__setattr__(self, "deposits", as_text(self.deposits) or None)
        if self.deposit_every not in PERIODS:
            raise unknown_name_error("deposit_every", str(self.deposit_every), PERIODS)
        if (self.maintenance_margin or 0) * self.gross_limit >= 1:
            raise InputError(f"maintenance_margin must be under 1 / gross_limit, which is {1 / self.gross_limit:.3g}.")
        if self.whole_shares and self.shares and self.shares % 1:
            raise InputError(f"shares must be a whole number with whole_shares, not {self.shares:g}.")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Rules":
        """Make rules from the ones that a user gave. The risk-free rate follows the interest unless it is given too."""
        if misspelt := given.keys() - _RULES.keys():
            error = unknown_name_error("setting", min(misspelt), _RULES)
            raise InputError(f"{error} A strategy's own parameters go in set={{...}}.")
        # Otherwise interest would count as skill, and a strategy that sits in cash would have the best Sharpe ratio.
        return cls(**{"risk_free": given.get("interest", 0.0), **given})

    @property
    def least_slippage_bps(self) -> float:
        """The slippage of an order that is too small to move the price, in basis points."""
        return LEAST_SLIPPAGE_BPS if self.slippage_bps is None else self.slippage_bps

    @property
    def cost_bps(self) -> float:
        """What one side of a small trade costs in basis points, apart from minimum and per-share fees."""
        return self.fee_bps + self.least_slippage_bps

    def with_endless_liquidity(self) -> "Rules":
        """Return these rules as if any order could trade at once, and cost no more than a small one."""
        return replace(self, max_volume=0.0, slippage_bps=self.least_slippage_bps)

    def for_yardstick(self) -> "Rules":
        """Return the same cash, deposits and costs, without a strategy's stops, caps, loans and fixed sizes."""
        defaults: dict[str, Any] = {name: _RULES[name].default for name in STRATEGY_RULES}
        return replace(self, **defaults)

    def changed(self) -> dict[str, Any]:
        """Return the rules that differ from their defaults, by name."""
        return {name: value for name, value in vars(self).items() if value != _RULES[name].default}


_RULES = {rule.name: rule for rule in fields(Rules)}


def number_type(name: str) -> type:
    """Return whether the rule with this name takes a bool, an int or a float."""
    types = get_args(_RULES[name].type) or [_RULES[name].type]
    return next((each for each in (bool, int) if each in types), float)


def split_spread(rate: Any) -> tuple[Any, float]:
    """Return a rate without its `spread` setting, and that spread, which is a yearly fraction to add to the rate.

    The setting is a key of a dict, or a part of a text such as "bills.csv,spread=0.015". Without it the spread is 0.
    """
    spread = "0"
    if isinstance(rate, Mapping):
        rate = dict(rate)
        spread = str(rate.pop("spread", 0))
    elif isinstance(rate, str) and (match := _SPREAD.search(rate)):
        rate = rate.replace(match[0], "", 1)
        spread = match[1]
    with contextlib.suppress(ValueError):
        if abs(float(spread)) < 1:
            return rate, float(spread)
    raise InputError(f"A spread is a yearly fraction, such as 0.015 for 1.5 points, not {spread!r}.")


def _check(rule: Field[Any], value: Any) -> None:
    """Raise an error that names the rule if a numeric or yes-or-no value is of the wrong type or out of range."""
    if "low" not in rule.metadata or (value is None and NoneType in get_args(rule.type)):
        return
    if rule.name in RATES and isinstance(value, str):
        return
    low = rule.metadata["low"]
    high = rule.metadata["high"]
    if rule.type is bool:
        if value not in (True, False):
            raise InputError(f"{rule.name} must be True or False, not {value!r}.")
    elif not (isinstance(value, Real) and low <= value <= min(high, 1e15)):
        span = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{rule.name} must be {span}, not {value!r}. {rule.metadata['help']}")
    elif value % 1 and number_type(rule.name) is int:
        raise InputError(f"{rule.name} must be a whole number, not {value!r}.")
