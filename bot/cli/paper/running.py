"""The commands that trade."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.backtest import Exports, present
from bot.cli.options import Check, Json, Prices, Seed, Set, Sources, Start, StrategyName, pairs
from bot.cli.output import plain, progress, say, show, show_json
from bot.cli.paper.looking import show_accounts
from bot.cli.paper.options import CONFIG, ConfigFile, refuse_overwriting
from bot.cli.paper.page import write_page
from bot.engine.rules import Rules
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    from bot.paper.config import Config

_SAMPLE = (
    "Note: using the built-in sample, which never grows. To trade on, list tickers or files under `sources` in {}."
)


def init(sources: Sources = None, config: ConfigFile = CONFIG) -> None:
    """Write a config file with three accounts: neural, rise-fall and hold.

    \b
    Example:
      sinnbot paper init AAPL MSFT NVDA
    """
    from bot.paper.config_template import write_config

    write_config(config, sources or [])
    show(f"Wrote {config}. Next: sinnbot paper run" + f" --config {config}" * (config != CONFIG))
    if not sources:
        say(_SAMPLE.format(config))


def run(config: ConfigFile = CONFIG) -> None:
    """Trade each new bar as it comes, until stopped.

    \b
    Example:
      sinnbot paper run
    """
    from bot.paper.clock import Clock
    from bot.paper.daemon import scheduler
    from bot.paper.daemon.service import serving

    _start_logging()
    with serving(_read(config), Clock(), write_page, running=True) as service:
        scheduler.run(service)


def once(config: ConfigFile = CONFIG, as_json: Json = False) -> None:
    """Do whatever is due and exit, for cron or a timer. It is safe to repeat.

    \b
    Example:
      sinnbot paper once
    """
    from bot.paper import views
    from bot.paper.clock import Clock
    from bot.paper.daemon.service import serving

    _start_logging().addFilter(lambda record: record.levelno != logging.WARNING)  # problems are printed below
    settings, clock = _read(config), Clock()
    with serving(settings, clock, write_page) as service:
        problems = service.wake()
        failed = [text for subject, text in problems.items() if "account " in subject]
        if (
            fatal := problems.get("log")
            or problems.get("feed")
            or (len(failed) == len(settings.accounts) and failed[0])
        ):
            raise InputError(fatal)
        status = views.status(service.journal, clock.now())
    for subject, text in problems.items():
        say(f"Warning: {subject}: {text}")
    if as_json:
        show_json(status)
    else:
        show_accounts(status)


def replay(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    db: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The trade log to write, or to resume.")],
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    exports: Exports,
    check: Check = True,
    prices: Prices,
    rules: Rules,
) -> None:
    """Run the daemon over past prices, bar by bar. It equals `backtest` to the cent.

    \b
    Example:
      sinnbot paper replay rise-fall --start 2012-01-01 --db replay.db
    """
    from bot.paper.replay import replay
    from bot.paper.settings import Settings, named_from
    from bot.research.backtest import configure, refuse_look_ahead, span

    refuse_overwriting(db, *vars(exports).values())
    chosen = configure(strategy, rules, pairs(values), seed)
    bars, first = span(prices.load(sources), start, None)
    if check:
        refuse_look_ahead(chosen, bars)
    settings = Settings(named_from(db.parent, strategy), rules, pairs(values), seed, folder=db.parent)
    with progress("Replaying") as update:
        result = replay(replace(settings, trade=bars.symbols if prices.trade else ()), bars.universe, db, first, update)
    present(result, exports, as_json, seed)


def _read(path: Path) -> "Config":
    from bot.paper.config import read_config

    config = read_config(path)
    if not config.sources:
        say(_SAMPLE.format(path))
    return config


class _Readable(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        from bot.paper.secrets import redact

        return plain(redact(super().format(record)))


def _start_logging() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(_Readable("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    for name in "bot.paper", "apscheduler":
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("bot.paper").setLevel(logging.INFO)
    return handler
