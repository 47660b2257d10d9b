"""Before a command does any work, its output files are checked, so that none replaces a file that is needed."""

import contextlib
import functools
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from data.feeds import FEEDS
from sinnbot_runtime.errors import InputError
from sinnbot_runtime.folders import data_folder
from sinnbot_runtime.outputs import refuse_overwriting

CONFIG = Path("sinnbot.toml")
_NOT_OUTPUTS = ("config", "db", "destination")  # The commands that write these files never replace one.

_outputs: dict[str, str] = {}  # the flag of each output of the running command, by its real path


@contextlib.contextmanager
def protecting_inputs(flags: Mapping[str, Any]) -> Iterator[None]:
    """Refuse an output file that cannot be written, or that would replace an input or another output.

    The inputs are the files that the other flags name, those of the daemon's config, and the price store. While the
    `with` block runs, any other file that is opened for reading, as by a strategy's own code, counts too.
    """
    outputs = {flag: path for flag, path in flags.items() if isinstance(path, Path) and flag not in _NOT_OUTPUTS}
    inputs = {flag: value for flag, value in flags.items() if flag not in outputs}
    log = flags.get("db")
    config = log.with_suffix(".toml") if log else flags.get("config", CONFIG)
    taken = {log.resolve()} if log else set()
    for flag, path in outputs.items():
        name = f"--{flag}"
        refuse_overwriting(path, name, inputs)
        refuse_overwriting(path, name, _keys_of(config), config.parent)
        _refuse_bad_place(path, name, taken)
        taken.add(path.resolve())
        if path.is_file():
            _watch_opened_files()
    _outputs.update({os.path.realpath(path): flag for flag, path in outputs.items()})
    try:
        yield
    finally:
        _outputs.clear()


def _refuse_bad_place(path: Path, name: str, taken: set[Path]) -> None:
    """Refuse the output of the flag `name` if it cannot be written, is in the price store, or is already `taken`."""
    target = path.resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if any(target.is_relative_to(data_folder().resolve() / feed.folder) for feed in FEEDS.values()):
        raise InputError(f"{path} is in the price store. Give {name} another file.")
    if target in taken and not target.is_char_device():
        raise InputError(f"{path} would be written twice. Give {name} another file.")


def _keys_of(config: Path) -> dict[str, Any]:
    """Return the keys of the daemon's config as they are written, or none if there is no config that can be read."""
    try:
        return tomllib.loads(config.read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


@functools.cache
def _watch_opened_files() -> None:
    """Have Python report every file that is opened. This runs only once, because a hook cannot be removed."""
    sys.addaudithook(_refuse_reading_an_output)


def _refuse_reading_an_output(event: str, arguments: tuple[Any, ...]) -> None:
    """Raise an error if this audit event opens for reading a file that the running command is going to replace."""
    if event == "open" and _outputs:
        path, _, mode = arguments
        is_read = not isinstance(path, int) and not mode & (os.O_WRONLY | os.O_RDWR)
        if is_read and (flag := _outputs.get(os.path.realpath(path))):
            raise InputError(f"{path} is one of the inputs. Give --{flag} another file.")
