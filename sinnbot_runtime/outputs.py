"""The check that an output file, of a command or of the daemon, destroys nothing that sinnbot reads or owns."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sinnbot_runtime.errors import InputError

_SQLITE = b"SQLite format 3\0"  # how every SQLite database begins
# Files with these endings are strategies and their helpers, configs, trade logs, and what a trade log keeps beside it.
_NEVER_OUTPUTS = (".py", ".toml", ".db", "-journal", ".lock", ".pulse", ".secret")
_MAY_NAME_FOLDERS = ("sources", "watch", "benchmark")


def refuse_overwriting(output: Path, name: str, settings: Mapping[str, Any], folder: Path = Path()) -> None:
    """Raise an error if writing `output` would replace code, a config, a database or a file that a setting names.

    `name` is the flag or the config key that gave the output. `settings` are the other flags of the command, or the
    other keys of a config in `folder`. A folder of prices stands for the files in it, apart from web pages.
    """
    target = output.resolve()
    advice = f"Give {name} another file."
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(_SQLITE)) == _SQLITE:
                raise InputError(f"{output} is a database, such as a trade log. {advice}")
        is_named = any(_is_same(folder, text, target) for text in _texts_in(settings))
        folders = _texts_in([settings.get(key) for key in _MAY_NAME_FOLDERS])
        is_among_prices = target.suffix != ".html" and any(_is_same(folder, text, target.parent) for text in folders)
        if is_named or is_among_prices:
            raise InputError(f"{output} is one of the inputs. {advice}")
    if target.name.lower().endswith(_NEVER_OUTPUTS):
        raise InputError(f"{output} has a name that is kept for inputs: code, configs and trade logs. {advice}")


def _texts_in(value: Any) -> Iterator[str]:
    """Yield every text in nested settings that could name a file, such as the `FILE` of `NAME=FILE,delay=0`."""
    if isinstance(value, str | Path):
        yield str(value)
        yield from filter(None, re.split("[=,]", str(value)))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


def _is_same(folder: Path, text: str, existing: Path) -> bool:
    """Whether a text, read as a path from `folder`, leads to an existing file or folder by any name or link."""
    try:
        return (folder / Path(text).expanduser()).samefile(existing)
    except (OSError, RuntimeError, ValueError):  # Most settings are no path at all.
        return False
