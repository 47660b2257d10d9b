"""What a user can say to settle an ambiguous file."""

from dataclasses import dataclass

from sinnbot_runtime.errors import unknown

CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ","), "prices": ("as-traded", "adjusted")}


@dataclass(frozen=True)
class Options:
    date_order: str | None = None
    decimal: str | None = None
    prices: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(f"--{name.replace('_', '-')}", str(value), choices)
