"""The check that an output file, of a command or of the daemon, destroys nothing that the user needs."""

from collections.abc import Iterable
from pathlib import Path

from sinnbot_runtime.errors import InputError

_SQLITE = b"SQLite format 3\0"  # how every SQLite database begins


def refuse_overwriting(output: Path, inputs: Iterable[Path], setting: str) -> None:
    """Raise an error if writing `output` would replace one of the `inputs`, or a database such as a trade log.

    A folder among the inputs stands for the files in it, apart from web pages. `setting` is the flag or the config
    key that named the output.
    """
    target = output.resolve()
    protected = {path.resolve() for path in inputs}
    is_in_input_folder = target.is_file() and target.parent in protected and target.suffix != ".html"
    if target in protected or is_in_input_folder:
        raise InputError(f"{output} is one of the inputs. Give {setting} another file.")
    if target.is_file():
        with target.open("rb") as file:
            if file.read(len(_SQLITE)) == _SQLITE:
                raise InputError(f"{output} is a database, such as a trade log. Give {setting} another file.")
