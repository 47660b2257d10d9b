"""The config file. Its trading keys are the fields of `Rules`, at the top for all accounts or inside one."""

import dataclasses
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal

import pydantic

from bot.engine.inputs.rates import name_rates
from bot.engine.rules import Rules
from bot.paper.brokers.registry import BROKERS, DEFAULT_BROKER
from bot.paper.settings import Settings
from bot.paper.store.journal import log_beside
from data.calendar import Calendar
from data.feeds import VendorFeed, feed_named, minutes_in
from data.options import Options
from data.readers.alpaca.client import PAPER_HOST
from data.readers.deposits import as_text
from data.readers.files.names import resolve
from data.readers.members import read_members
from data.readers.series import SeriesSource
from sinnbot_runtime.errors import InputError, unknown_name_error
from sinnbot_runtime.outputs import refuse_overwriting

_RULES: dict[str, Any] = {rule.name: (rule.type, rule.default) for rule in dataclasses.fields(Rules)}
_RuleKeys: Any = pydantic.create_model("_RuleKeys", __config__={"extra": "forbid", "strict": True}, **_RULES)
# The keys that say how to read an ambiguous file. Each is a field of `Options`.
_READING = ("date_order", "decimal", "prices", "columns", "zone", "dated_at", "events", "volume_unit")


class _AccountTable(_RuleKeys):  # type: ignore[misc]
    """The keys that one `[accounts.NAME]` table of the config may have."""

    strategy: str
    set: dict[str, Any] = pydantic.Field(default_factory=dict)
    seed: pydantic.NonNegativeInt | None = None
    trade: list[str] = pydantic.Field(default_factory=list)
    broker: Literal[tuple(BROKERS)] = DEFAULT_BROKER  # type: ignore[valid-type]


class _ConfigFile(_RuleKeys):  # type: ignore[misc]
    """The keys that the top of the config may have, as the user wrote them."""

    sources: list[str] = pydantic.Field(default_factory=list)
    members: str | None = None
    series: dict[str, Any] = pydantic.Field(default_factory=dict)
    watch: list[str] = pydantic.Field(default_factory=list)
    feed: str = "yahoo"
    interval: str = "1d"
    regular_hours: bool = False
    live: bool | None = None
    exchange: str = "XNYS"
    closed: list[date] = pydantic.Field(default_factory=list)
    patience_minutes: float = pydantic.Field(45, ge=0, le=1000)
    strategy_seconds: float = pydantic.Field(45, gt=0, le=3000)
    page: str = "status/index.html"
    alpaca_url: str = PAPER_HOST
    date_order: str | None = None
    decimal: str | None = None
    prices: str | None = None
    columns: str | None = None
    zone: str | None = None
    dated_at: str | None = None
    events: str | None = None
    volume_unit: str | float | None = None
    accounts: dict[str, _AccountTable] = pydantic.Field(min_length=1)


@dataclasses.dataclass(frozen=True)
class Config:
    """A checked config, with its paths resolved against its own folder."""

    path: Path
    log: Path
    page: Path | None
    sources: list[Path | str]  # a str is a ticker
    members: Path | None
    series: Mapping[str, SeriesSource]  # with the files that serve as rates
    watch: list[Path | str]
    reading: Mapping[str, Any]  # the `Options` with which to read ambiguous files
    feed: VendorFeed  # where the tickers' bars come from
    minutes: int | None  # the length of intraday bars that follow the clock
    live: bool | None  # whether to follow the real clock. With None, from when the files are first up to date
    calendar: Calendar
    patience_minutes: float
    strategy_seconds: float
    alpaca_url: str
    accounts: dict[str, Settings]
    deposit_files: list[Path]

    def files(self) -> list[Path]:
        """Return the files that were read to make this config. The daemon reads it again when one of them changes."""
        strategies = (file for each in self.accounts.values() for file in each.strategy.files)
        return [self.path, *strategies, *self.deposit_files]


def read_config(path: Path) -> Config:
    """Read and check a config file. Any mistake in it becomes one error that names the file and the key."""
    try:
        return _config(_ConfigFile.model_validate(tomllib.loads(path.read_text("utf-8-sig"))), path)
    except FileNotFoundError:
        raise InputError(f"There is no {path}. Write one with: sinnbot paper init") from None
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {_describe_mistake(error)}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RuntimeError) as error:  # this covers `InputError`, and what tomllib and pathlib raise
        raise InputError(f"{path}: {with_keys(str(error))}") from None


def with_keys(text: str) -> str:
    """Rewrite a message about reading bars for the daemon's user, with the config's keys in place of the flags."""
    flags = "|".join(name.replace("_", "-") for name in (*_READING, "interval", "exchange", "regular_hours"))
    text = re.sub(r"--zone ([A-Z][\w/]+)(?![\w/=])", r'zone = "\1"', text)
    text = re.sub(rf"\bPass (?=--({flags})\b)", "Set ", text)
    text = re.sub(rf"\bpass (?=--({flags})\b)", "set ", text)
    return re.sub(rf"(?<!\S)--({flags})\b", lambda flag: f"`{flag[1].replace('-', '_')}`", text)


def _config(file: _ConfigFile, path: Path) -> Config:
    """Turn the keys of a config file into a `Config`, refusing settings that do not go together."""
    folder = path.parent
    reading = _reading_options(file)
    accounts, series = _accounts_and_series(file, folder, Options(**reading))
    sources = [_path_or_ticker(source, folder) for source in file.sources]
    outside = [name for name, settings in accounts.items() if BROKERS[settings.broker].is_outside]
    if len(outside) > 1:
        raise InputError(
            f"accounts.{outside[1]}.broker: only one account can use an outside broker, and {outside[0]} does."
        )
    is_real = bool(outside) or any(isinstance(source, str) for source in sources)
    if is_real and file.live is False:
        raise InputError("live cannot be false with tickers or with Alpaca, which follow the real clock.")
    members = folder / Path(file.members).expanduser() if file.members else None
    if members:
        read_members(members, file.date_order)
    config = Config(
        path=path,
        members=members,
        series={name: _beside(folder, source) for name, source in series.items()},
        watch=[_path_or_ticker(source, folder) for source in file.watch],
        strategy_seconds=file.strategy_seconds,
        log=log_beside(path),
        page=folder / file.page if file.page else None,
        sources=sources,
        reading=reading,
        feed=feed_named(file.feed),
        minutes=minutes_in(file.interval),
        live=is_real or file.live,
        calendar=Calendar(file.exchange, file.closed),
        patience_minutes=file.patience_minutes,
        alpaca_url=file.alpaca_url,
        accounts=accounts,
        deposit_files=[each for table in (file, *file.accounts.values()) if (each := _deposit_file(table, folder))],
    )
    if config.page:
        refuse_overwriting(config.page, "`page`", file.model_dump(exclude={"page"}) | {"config": path.name}, folder)
    return config


def _accounts_and_series(
    file: _ConfigFile, folder: Path, options: Options
) -> tuple[dict[str, Settings], dict[str, SeriesSource]]:
    """Return each account's settings, and the config's series together with the files that serve as rates."""
    shared, series = name_rates(_rules_given(file, folder, options), file.series)
    Rules.of(shared)  # so that a mistake at the top of the file is not blamed on an account
    accounts = {}
    for name, account in file.accounts.items():
        try:
            own, series = name_rates(_rules_given(account, folder, options), series)
            accounts[name] = _settings(account, shared | own, folder)
        except InputError as error:
            raise InputError(f"accounts.{name}: {error}") from None
    return accounts, series


def _reading_options(file: _ConfigFile) -> dict[str, Any]:
    """Return the keywords of `Options` with which the config's price files are to be read."""
    reading: dict[str, Any] = {
        name: None if (value := getattr(file, name)) is None else str(value) for name in _READING
    }
    is_intraday = bool(minutes_in(file.interval))
    reading["regular_hours"] = file.regular_hours or is_intraday
    if is_intraday or "exchange" in file.model_fields_set:
        reading["exchange"] = file.exchange
    return reading


def _settings(account: _AccountTable, given: dict[str, Any], folder: Path) -> Settings:
    """Return the settings of one account. `given` has the trading rules that the config sets for it."""
    rules = Rules.of({**BROKERS[account.broker].default_rules, **given})
    settings = Settings(
        account.strategy, rules, account.set, account.seed, tuple(account.trade), account.broker, folder
    )
    settings.strategy  # noqa: B018 (the strategy is loaded now, so that a mistake in it shows at the start)
    return settings


def _rules_given(table: Any, folder: Path, options: Options) -> dict[str, Any]:
    """Return the trading rules that one table of the config sets, with any file of deposits read from `folder`."""
    given = {name: getattr(table, name) for name in _RULES.keys() & table.model_fields_set}
    if path := _deposit_file(table, folder):
        given["deposits"] = as_text(path, options) or None
    return given


def _deposit_file(table: Any, folder: Path) -> Path | None:
    """Return the file of deposits that one table of the config names, or None if it has none or lists them itself."""
    return folder / Path(table.deposits).expanduser() if table.deposits and "=" not in table.deposits else None


def _beside(folder: Path, series: SeriesSource) -> SeriesSource:
    """Return a series of the config with its file looked for in the config's folder."""
    if not isinstance(series.source, str):
        raise InputError(f"The source of a series is the name of a file, not {series.source!r}.")
    return dataclasses.replace(series, source=folder / Path(series.source).expanduser())


def _path_or_ticker(name: str, folder: Path) -> Path | str:
    """Return a source of the config as a path in `folder`, or as text if it is a ticker.

    Only capitals mean a ticker, so that a folder that goes missing is not looked up at Yahoo.
    """
    path = folder / Path(name).expanduser()
    if name != name.upper() or path.exists():
        return path
    try:
        return name if resolve(name) == name else path
    except InputError:
        return path


def _describe_mistake(error: pydantic.ValidationError) -> str:
    """Put the first mistake that pydantic found into one sentence. An unknown key comes first, with a suggestion."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")  # a misspelt key is also missing
    *table, key = map(str, first["loc"])
    if first["type"] == "extra_forbidden":
        where = f"{'.'.join(table)}: " if table else ""
        return f"{where}{unknown_name_error('key', key, (_AccountTable if table else _ConfigFile).model_fields)}"
    return f"{'.'.join([*table, key])}: {first['msg']}."
