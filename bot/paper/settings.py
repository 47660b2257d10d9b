"""An account's settings, and the form in which the log keeps them."""

import importlib.metadata
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.engine.rules import Rules
from bot.paper.brokers.registry import DEFAULT_BROKER
from bot.research.run import define_run
from data.bars import Bars
from strategies.contract import Strategy

VERSION = importlib.metadata.version("sinnbot")


@dataclass(frozen=True)
class Settings:
    """What decides how one paper account trades: its strategy, its rules, its symbols and its broker."""

    strategy_name: str  # built in, or file.py:function
    rules: Rules = field(default_factory=Rules)
    values: Mapping[str, Any] = field(default_factory=dict)  # the strategy's parameters that the user set
    seed: int | None = None
    trade: tuple[str, ...] = ()  # the symbols to trade. Empty means all of them
    broker: str = DEFAULT_BROKER
    folder: Path = Path()  # where the strategy's file and its file of networks are looked for

    @cached_property
    def strategy(self) -> Strategy:
        """The strategy with its parameters. A user's file is loaded when this is first read."""
        located = self._with_paths(lambda path: str(self.folder / Path(path).expanduser()))
        return define_run(located.strategy_name, located.values, vars(self.rules), self.seed).strategy

    def seen_from(self, folder: Path) -> "Settings":
        """Return these settings with their files named as a trade log in `folder` must name them to find them."""
        moved = self._with_paths(lambda path: os.path.relpath(self.folder / Path(path).expanduser(), folder))
        return replace(moved, folder=folder)

    def _with_paths(self, change: Callable[[str], str]) -> "Settings":
        """Return these settings with `change` applied to each one that names a file."""
        name = change(self.strategy_name) if ":" in self.strategy_name else self.strategy_name
        files = {parameter: change(path) for parameter, path in self._files.items()}
        return replace(self, strategy_name=name, values={**self.values, **files})

    @property
    def _files(self) -> dict[str, str]:
        """The parameters that name a file, as the user wrote them."""
        networks = self.values.get("networks")
        if not isinstance(networks, str):
            return {}
        from strategies.forecasting.pretrained import NONE, SHIPPED  # which most strategies need not wait for

        return {} if networks in (SHIPPED, NONE) else {"networks": networks}

    def traded(self, bars: Bars) -> Bars:
        """Return the bars with only the symbols that this account trades. Its strategy can still learn from all."""
        return bars.trading(self.trade) if self.trade else bars

    def record(self, bars: Bars, dropped: Sequence[str] = ()) -> dict[str, Any]:
        """Return everything that decides what the account does with these bars, in the form that the trade log stores.

        The trader compares it with the last stored record, so that any change of settings is noticed.
        """
        record = {
            "strategy": self.strategy_name,
            "source": self.strategy.fingerprint,
            "set": dict(self.values),
            "seed": self.seed,
            "parameters": {**self.strategy.parameters, **self._files},  # so that moving the folder changes nothing
            "band": self.strategy.band,
            "buy_once": self.strategy.buy_once,
            "short": self.strategy.short,
            "reasons": self.strategy.reason_texts(),
            "rules": vars(self.rules),
            "broker": self.broker,
            "trade": self.trade,
            "symbols": bars.symbols,
            "dropped": dropped,
            "members": bars.membership is not None,
            "version": VERSION,
        }
        return dict(json.loads(json.dumps(record, default=str, sort_keys=True)))  # as it comes back from the log

    @classmethod
    def recorded(cls, record: Mapping[str, Any], folder: Path) -> "Settings":
        """Rebuild the settings from a record in the trade log. Files that it names are looked for in `folder`."""
        rules = Rules.of(record["rules"])
        trade = tuple(record["trade"])
        return cls(record["strategy"], rules, record["set"], record["seed"], trade, record["broker"], folder)


def symbols_traded(record: Mapping[str, Any]) -> set[str]:
    """Return the symbols that an account traded under these recorded settings."""
    return set(record["trade"] or record["symbols"]) - set(record.get("dropped", ()))


def as_recorded(bars: Bars, record: Mapping[str, Any]) -> Bars:
    """Return the bars as an account saw them under these recorded settings.

    Symbols that were first seen later are left out, and so is a list of members that began later.
    """
    if len(record["symbols"]) != len(bars.symbols):
        bars = bars.only(record["symbols"])
    return bars if record.get("members") or bars.membership is None else replace(bars, membership=None)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Return in words what changed between two records of settings, such as "fee_bps from 0 to 1"."""

    def flat(record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings of a record that users are told about, by the names that they know."""
        plain = {name: record[name] for name in ("strategy", "band", "broker", "trade")}
        values = {**plain, "strategy file": record["source"] or None, **record["parameters"], **record["rules"]}
        if values["slippage_bps"] is None:
            values["slippage_bps"] = "automatic"
        return {name: "unset" if value is None else value for name, value in values.items()}

    was = flat(old)
    now = flat(new)
    changes = [f"{name} from {was[name]} to {value}" for name, value in now.items() if was.get(name, value) != value]
    before, after = (set(each["symbols"]) - set(each.get("dropped", ())) for each in (old, new))
    for word, symbols in ("added", after - before), ("dropped", before - after):
        if symbols:
            changes.append(f"{word} {', '.join(sorted(symbols))}")
    return changes
