"""What a user can say to settle an ambiguous file."""

from dataclasses import dataclass, field, fields
from typing import Any

from sinnbot_runtime.errors import unknown

CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ","), "prices": ("as-traded", "adjusted")}


def flag(meaning: str, metavar: str) -> Any:
    """An optional field, with what the command line shows for it."""
    return field(default=None, metadata={"help": meaning, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """Each field is a flag of the commands, a keyword of `load` and a key of the daemon's config."""

    date_order: str | None = flag("How to read a date like 01/02/2024.", "dmy|mdy|ymd")
    decimal: str | None = flag("The decimal mark in a number like 1.234.", ".|,")
    prices: str | None = flag("Whether prices already include the listed events.", "as-traded|adjusted")

    def keywords(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Options)}

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(f"--{name.replace('_', '-')}", str(value), choices)
