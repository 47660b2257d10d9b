"""This module decides whether a user's source names a file, a folder of files or a ticker."""

import difflib
import os
import re
from pathlib import Path

from data.feeds import Source
from data.readers.files.disk import SUFFIXES, is_table, stem
from sinnbot_runtime.errors import InputError

_TICKER = re.compile(r"\^?[A-Za-z0-9][A-Za-z0-9&=.-]{0,19}")
_USUAL_TICKER = re.compile(  # abc, brk-b, btc-usd, 7203.t, reliance.ns, eurusd=x, ^gspc
    r"[a-z]{1,5}(-[a-z]{1,3})?|[a-z0-9]{1,10}-(usd|eur|gbp|btc)|[a-z0-9&-]{1,14}(\.[a-z]{1,3}|=[xf])|\^[a-z0-9.-]+",
    re.IGNORECASE,
)
_OTHER_TABLES = (".xls", ".ods", ".json", ".feather", ".bz2", ".xz", ".pkl", ".h5")
_FILE_SUFFIXES = (*SUFFIXES, *_OTHER_TABLES, ".cvs", ".dat", ".db", ".py", ".toml", ".html")


def resolve(source: Source) -> list[Path] | str:
    """Return the paths of the files that a source stands for, or else its ticker in capitals.

    A name that is neither is refused, with a hint if a file has a similar name.
    """
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise InputError(f"A source is a file, a folder or a ticker, not {source!r}.")
    try:
        path = Path(source).expanduser()
        if path.is_dir():
            return _files_in(path)
        if path.is_file():
            return [path]
        if path.exists():
            raise InputError(f"{path} is not an ordinary file. Save the prices to a file first.")
        if _is_ticker(source, is_near_a_file=True):  # a clear ticker, so the folder need not be listed
            return str(source)
        neighbours = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from None
    nearest = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.8)
    nearest += [name for name in neighbours if stem(Path(name)).lower() == path.name.lower()]
    if _is_ticker(source, bool(nearest)):
        return str(source).upper()
    hint = f" Did you mean {path.with_name(nearest[0])}?" if nearest else ""
    raise InputError(f"No such file or folder: {source}.{hint}")


def _is_ticker(name: Source, is_near_a_file: bool) -> bool:
    """Whether a name that is no file should be taken for a ticker, rather than for a mistyped file name.

    An unusual shape speaks against a ticker, and so does a file with a similar name. A name in capitals may have one of
    these against it, and any other name neither.
    """
    if not isinstance(name, str) or not _TICKER.fullmatch(name) or Path(name).suffix.lower() in _FILE_SUFFIXES:
        return False
    is_usual = bool(_USUAL_TICKER.fullmatch(name))
    if name == name.upper():
        return is_usual or not is_near_a_file
    return is_usual and not is_near_a_file


def _files_in(folder: Path) -> list[Path]:
    """Return the tables directly in a folder, sorted by name. A folder without any is refused."""
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if is_table(entry.name) and not entry.is_dir())
    if not names:
        raise InputError(f"{folder} has no price files ({', '.join(SUFFIXES)}).")
    return [folder / name for name in names]
