"""The arguments and flags that commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.output import progress, say
from bot.engine.rules import RATES
from data.options import Options, flag
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    from data.bars import Bars

StrategyName = Annotated[
    str,
    typer.Argument(
        metavar="STRATEGY",
        help="neural, neural-neutral, rise-fall, hold, equal-weight, vol-target, crossover, or file.py:function.",
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help="Files, folders or tickers. None means the built-in sample."),
]
Start = Annotated[str | None, typer.Option(metavar="DATE", help="Open the account here; earlier bars are history.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A strategy parameter.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Seed for everything random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Check = Annotated[bool, typer.Option("--check/--no-check", help="Check your own strategy for look-ahead first.")]
GrossLimit = Annotated[float, typer.Option(metavar="N", help="Refuse a strategy that wants more gross weight.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML report.")]


@dataclass(frozen=True)
class Prices(Options):
    """Which bars a command works on."""

    members: str | None = flag("Who may be traded when: a table of symbol,start,end.", "FILE")
    series: list[str] | None = dataclasses.field(
        default=None, metadata={"help": "Dated numbers or events that a strategy may read.", "metavar": "NAME=FILE"}
    )
    watch: list[str] | None = dataclasses.field(
        default=None, metadata={"help": "Bars that a strategy may read but not trade.", "metavar": "SOURCE"}
    )
    end: str | None = flag("The last date to use.", "DATE")
    trade: str | None = flag("Trade only these; the network still learns from all.", "SYMBOL,...")

    def load(self, sources: list[str] | None) -> "Bars":
        import data

        with progress("Reading prices") as update:
            bars = data.load(
                *sources or (),
                members=self.members,
                series=self.series,
                watch=self.watch or None,
                progress=update,
                **self.keywords(),
            )
        for warning in bars.warnings[:8]:
            say(f"Note: {warning}")
        if len(bars.warnings) > 8:
            say(f"Note: {len(bars.warnings) - 8} more; `sinnbot data show` lists them.")
        bars = bars.until(self.end)
        return bars.trading(symbol.strip() for symbol in self.trade.split(",")) if self.trade else bars


def pairs(items: list[str] | None, form: str = "--set NAME=VALUE") -> dict[str, str]:
    for item in items or ():
        if "=" not in item:
            raise InputError(f"Write {form}, not {item!r}.")
    return {
        name.strip().replace("-", "_"): value.strip()
        for name, _, value in (item.partition("=") for item in items or ())
    }


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one flag for each field of an argument that is a dataclass, such as `Rules` or `Prices`."""
    arguments = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in arguments if dataclasses.is_dataclass(each.annotation)
    }
    flags = [_parameter(each) for group in groups.values() for each in dataclasses.fields(group)]

    @functools.wraps(command)
    def gathering(**values: Any) -> None:
        if set(RATES) <= values.keys():
            _read_rates(values)
        _refuse_overwriting(values)
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in dataclasses.fields(group)})
        command(**values)

    parameters = [each for each in arguments if each.name not in groups] + flags
    gathering.__dict__["__signature__"] = inspect.Signature(parameters)
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering


def _read_rates(values: dict[str, Any]) -> None:
    """Each rate becomes a number, or the name of a series. A file joins the series, to be read as they are."""
    from bot.engine.rates import name_rates

    rates, values["series"] = name_rates({rate: values[rate] for rate in RATES}, values["series"])
    values |= rates


def _refuse_overwriting(values: dict[str, Any]) -> None:
    """No file that a command writes may be one that it reads."""
    functions = [str(values.get(name)).rpartition(":")[0] for name in ("strategy", "using")]
    named = [*(values.get("sources") or ()), values.get("members"), *functions]
    named += [*(values.get("watch") or ()), values.get("deposits")]
    if values.get("series"):
        from data.series.reading import named_sources

        named += [source.path for source in named_sources(values["series"]).values()]
    inputs = {Path(name).resolve() for name in named if name}
    for name, path in values.items():
        if isinstance(path, Path) and name not in ("config", "db") and path.is_file():
            in_a_source_folder = path.resolve().parent in inputs and path.suffix != ".html"
            if path.resolve() in inputs or in_a_source_folder:
                raise InputError(f"{path} is one of this command's inputs. Give --{name} another file.")


def _parameter(each: "dataclasses.Field[Any]") -> inspect.Parameter:
    metavar = None if each.type is bool else each.metadata.get("metavar", "N")
    if each.name in RATES:
        metavar = "RATE|FILE"
    name = f"--{each.name.replace('_', '-')}"
    option = typer.Option(name, help=each.metadata["help"], metavar=metavar, show_default=bool(each.default))
    return inspect.Parameter(
        each.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=each.default,
        annotation=Annotated[str if each.name in RATES else each.type, option],
    )
