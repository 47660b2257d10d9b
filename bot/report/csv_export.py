"""These functions write tables as CSV that is safe to open in a spreadsheet."""

import io
from pathlib import Path
from typing import IO, Any

import pandas as pd


def write_csv(table: pd.DataFrame, destination: Path | IO[str]) -> None:
    """Write a table as CSV, without its index.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, in the header as well as in the cells.
    """
    safe = table.rename(columns=_escape_formula)
    for name in safe.select_dtypes(["object", "string", "category"]):
        if any(map(_is_formula, safe[name].unique())):
            safe[name] = safe[name].map(_escape_formula)
    safe.to_csv(destination, index=False, lineterminator="\n")


def csv_text(table: pd.DataFrame) -> str:
    """Return a table as CSV text that is safe to open in a spreadsheet, for a download."""
    text = io.StringIO()
    write_csv(table, text)
    return text.getvalue()


def _is_formula(cell: Any) -> bool:
    """Return whether a spreadsheet might run this CSV cell as a formula."""
    return isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


def _escape_formula(cell: Any) -> Any:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula, so that it is shown as text."""
    return f"'{cell}" if _is_formula(cell) else cell
