"""How a function becomes a command: its flags, its help, and what is checked before it runs."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from bot.cli.protection import protecting_inputs
from bot.engine.rules import RATES, Rules
from data.options import Options

# The headings in `--help` of the flags that most runs can do without.
HEADINGS = {
    **{each.name: "Trading rules (0.05 is 5%; a basis point is 0.01%)" for each in dataclasses.fields(Rules)},
    **{each.name: "Reading prices (most files need none of these)" for each in dataclasses.fields(Options)},
}


class GroupedHelpCommand(TyperCommand):
    """A command whose `--help` lists the flags under headings, and shows none of Python's types."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and flags of `--help`, each under its heading."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((str(parameter.metavar).strip("[]."), parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or "Options", []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

    def get_short_help_str(self, limit: int = 45) -> str:
        """Return the command's whole first sentence for the list of commands. By default it would be cut short."""
        return super().get_short_help_str(len(self.help or ""))


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with one flag for each field of its dataclass arguments, and for each trading rule.

    Before the command runs, the flags are gathered back into those arguments, and its output files are checked. An
    argument named `rules` gets a dict of only the rules that the user gave.
    """
    arguments = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in arguments.items() if dataclasses.is_dataclass(each.annotation)
    }
    if "rules" in arguments:
        groups["rules"] = Rules
    flags = [_flag(each) for group in groups.values() for each in dataclasses.fields(group) if each.metadata]

    @functools.wraps(command)
    def with_grouped_flags(**values: Any) -> None:
        with protecting_inputs(values):
            if "rules" in groups:
                values["other_tables"] = _other_tables(values)
                _read_files_of_rules(values)
            for name, group in groups.items():
                flagged = {each.name: values.pop(each.name, None) for each in dataclasses.fields(group)}
                given = {flag: value for flag, value in flagged.items() if value is not None}
                checked = group(**given)
                values[name] = given if group is Rules else checked
            command(**values)

    parameters = [each for name, each in arguments.items() if name not in groups] + flags
    with_grouped_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_grouped_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_grouped_flags


def _flag(field: "dataclasses.Field[Any]") -> inspect.Parameter:
    """Make the flag for a field. Its value is None unless the user gives it, whatever the field's default is."""
    kind: Any = str if field.name in RATES else field.type
    metavar = "RATE|FILE" if field.name in RATES else field.metadata.get("metavar", "N")
    option = typer.Option(
        f"--{field.name.replace('_', '-')}",
        help=field.metadata["help"] + (f"  [default: {field.default}]" if field.default else ""),
        metavar=None if kind is bool else metavar,
        rich_help_panel=HEADINGS.get(field.name),
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def _other_tables(values: dict[str, Any]) -> tuple[Path, ...]:
    """Return the files of deposits and factors. They may lie in a folder of prices, and must not be traded."""
    from data.readers.series import SeriesSource

    paths = (SeriesSource.of(values[name]).path for name in ("deposits", "factors") if values.get(name))
    return tuple(filter(None, paths))


def _read_files_of_rules(values: dict[str, Any]) -> None:
    """Read any file of deposits as the flags say, and turn each rate into a number or the name of a series.

    A file of rates joins the series that are to be read.
    """
    from bot.engine.inputs.rates import name_rates

    rates, values["series"] = name_rates({rate: values[rate] for rate in RATES}, values["series"])
    values |= rates
    if values["deposits"]:
        from data.readers.deposits import as_text

        values["deposits"] = as_text(values["deposits"], Options.among(values)) or None
