"""This module defines `sinnbot data`, which shows how prices were read and fetches them from Yahoo or Alpaca."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from bot.cli import output
from bot.cli.command import GroupedHelpCommand, with_flags
from bot.cli.options import Json, Sources
from data.options import Options

if TYPE_CHECKING:
    from data import History, Loaded

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Inspect prices, or fetch them from Yahoo or Alpaca."
)

_Descriptions = dict[str, dict[str, Any]]  # what `_describe` returns, by symbol

_SHOWN = 5  # this many findings of each kind are printed for each symbol. --json has them all


def _flag(name: str) -> Any:
    """Return the command-line option for one field of `Options`, with that field's help text."""
    about = Options.__dataclass_fields__[name].metadata
    return typer.Option(help=about["help"], metavar=about["metavar"])


@app.command(cls=GroupedHelpCommand)
@with_flags
def show(options: Options, sources: Sources = None, as_json: Json = False) -> None:
    """Say how each source was read, and what in it looks wrong.

    \b
    Example:
      sinnbot data show prices/ --date-order dmy
    """
    from data.loading.histories import SAMPLE_NOTE

    loaded = _load("Reading prices", sources or [], **options.keywords())
    if not sources:
        output.say(f"Note: {SAMPLE_NOTE}")
    _report(loaded, as_json, _show_ranges, _show_readings, _show_findings)


@app.command(cls=GroupedHelpCommand)
def fetch(
    tickers: Annotated[list[str], typer.Argument(metavar="TICKER...", help="Tickers, such as BRK-B.")],
    full: Annotated[bool, typer.Option("--full", help="Fetch all of history again, and take that version.")] = False,
    feed: Annotated[str | None, _flag("feed")] = None,
    interval: Annotated[str | None, _flag("interval")] = None,
    as_json: Json = False,
) -> None:
    """Bring the local store of bars up to date from Yahoo or Alpaca.

    \b
    Example:
      sinnbot data fetch AAPL MSFT SPY
      sinnbot data fetch AAPL MSFT --feed alpaca --interval 5m
    """
    from data.quality.alignment import warnings_for

    loaded = _load("Fetching prices", tickers, full=full, feed=feed, interval=interval)
    for warning in warnings_for(loaded.histories):
        output.say(f"Note: {warning}")
    _report(loaded, as_json, _show_ranges)


def _load(doing: str, sources: list[str], **options: Any) -> "Loaded":
    """Load the sources' histories while showing a progress bar with the title `doing`."""
    from data import load_histories

    with output.progress(doing) as update:
        return load_histories(*sources, progress=update, **options)


def _report(loaded: "Loaded", as_json: bool, *parts: Callable[[_Descriptions], None]) -> None:
    """Print the loaded symbols, as JSON or through each of `parts`.

    Then raise an error if any symbol failed to load.
    """
    from data.loading.histories import left_out, raise_for

    symbols = {symbol: _describe(history) for symbol, history in loaded.histories.items()}
    if symbols and as_json:
        failures = {name: str(error) for name, error in loaded.failures.items()}
        output.show_json({"symbols": symbols, "failures": failures})
    elif symbols:
        for show_part in parts:
            show_part(symbols)
    for warning in left_out(loaded.failures):
        output.say(f"Note: {warning}")
    raise_for(loaded.failures)


def _describe(history: "History") -> dict[str, Any]:
    """Return what `data show --json` prints for one symbol. The text output is made from the same dict."""
    from data import examine
    from data.sessions import TradingHours

    first, last = history.times[[0, -1]].astype("datetime64[s]" if history.intraday else "datetime64[D]")
    hours = TradingHours.of([history])
    first_close, last_close = history.provenance.closes or history.close[[0, -1]].tolist()
    return {
        "bars": len(history),
        "first": str(first),
        "last": str(last),
        "exchange": history.provenance.exchange,
        "zone": hours.zone if hours else None,
        "first_close": first_close,
        "last_close": last_close,
        "interval": history.interval,
        "currency": history.currency,
        "source": history.provenance.source,
        "columns": dict(history.provenance.columns),
        "series": list(history.extras),
        "prices": history.provenance.adjustment.value,
        "splits": int((history.column("split") != 1).sum()),
        "dividends": int((history.column("dividend") != 0).sum()),
        "findings": [{"kind": each.kind, "message": each.message} for each in examine(history)],
    }


def _show_ranges(symbols: _Descriptions) -> None:
    """Print a table of each symbol's number of bars, and the time and close of its first and last bar."""
    rows = [
        (
            symbol,
            f"{each['bars']:,}",
            *(_on_clock(each[key], each["zone"]) for key in ("first", "last")),
            *(f"{each[key]:.7g}" for key in ("first_close", "last_close")),
        )
        for symbol, each in symbols.items()
    ]
    output.show_table(("Symbol", "Bars", "First", "Last", "First close", "Last close"), rows)


def _on_clock(time: str, zone: str | None) -> str:
    """Write an ISO time to the minute. If a zone is given, the time is converted from UTC to that zone."""
    if zone:
        time = datetime.fromisoformat(time).replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).isoformat()
    return time[:16].replace("T", " ")


def _show_readings(symbols: _Descriptions) -> None:
    """Print how the files were read, in one paragraph for each group of symbols that were read in the same way."""
    from data.history import some

    alike = defaultdict(list)
    for symbol, each in symbols.items():
        named = {field: name for field, name in each["columns"].items() if name != symbol}
        columns = ", ".join(name if name.lower() == field else f"{name} ({field})" for field, name in named.items())
        currency = f" in {each['currency']}" if each["currency"] else ""
        zone = f", shown in {each['zone']} time" if each["zone"] else ""
        how = f"{each['interval']} bars{currency}{zone}. Prices: {each['prices']}."
        if columns:
            how += f" Columns: {columns}."
        if each["series"]:
            how += f" In bars.series: {', '.join(each['series'])}."
        alike[how].append(symbol)
    for how, names in alike.items():
        output.show()
        output.show(f"{some(names)}: {how}")


def _show_findings(symbols: _Descriptions) -> None:
    """Print what looks wrong in the prices, with only the first few findings of each kind for each symbol."""
    lines: dict[str, None] = {}  # a dict drops the repeats, because symbols from one file share findings
    for symbol, each in symbols.items():
        by_kind = defaultdict(list)
        for finding in each["findings"]:
            by_kind[finding["kind"]].append(finding["message"])
        for kind, messages in by_kind.items():
            lines |= dict.fromkeys(messages[:_SHOWN])
            if len(messages) > _SHOWN:
                lines[f"{symbol} has {len(messages) - _SHOWN:,} more of the kind {kind!r}; --json lists them."] = None
    output.show()
    output.show("Worth a look:" if lines else "Nothing looks wrong.")
    for line in lines:
        output.show(f"- {line}")
