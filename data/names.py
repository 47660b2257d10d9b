"""What a SOURCE names: a file, a folder of files, or a Yahoo ticker."""

import difflib
import os
import re
from pathlib import Path

from data.files.tables import SUFFIXES, stem
from sinnbot_runtime.errors import InputError

Source = str | os.PathLike[str]

_TICKER = re.compile(r"\^?[A-Za-z0-9][A-Za-z0-9&=.-]{0,19}")
_OTHER_TABLES = (".xls", ".ods", ".json", ".parquet", ".feather", ".zip", ".bz2", ".xz", ".pkl", ".h5")
_FILE_SUFFIXES = (*SUFFIXES, *_OTHER_TABLES, ".cvs", ".dat", ".db", ".py", ".toml", ".html")


def resolve(source: Source) -> list[Path] | str:
    """The files that a source stands for, or else its ticker."""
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
        neighbours = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from None
    nearest = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.8)
    nearest += [name for name in neighbours if stem(Path(name)).lower() == path.name.lower()]
    name = source if isinstance(source, str) and path.suffix.lower() not in _FILE_SUFFIXES else ""
    if _TICKER.fullmatch(name) and (name == name.upper() or not nearest):  # capitals always mean a ticker
        return name.upper()
    hint = f" Did you mean {path.with_name(nearest[0])}?" if nearest else ""
    raise InputError(f"No such file or folder: {source}.{hint}")


def _files_in(folder: Path) -> list[Path]:
    """Tables in a format that cannot be read are included, so that they are refused rather than passed over."""
    paths = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.lower().startswith((".", "~$", "readme", "license")) and not path.is_dir()
    ]
    files = [path for path in paths if path.suffix.lower() in (*SUFFIXES, ".xls")]
    if not files:
        raise InputError(f"{folder} has no price files ({', '.join(SUFFIXES)}).")
    return files
