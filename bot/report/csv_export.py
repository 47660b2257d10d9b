"""Tables as CSV that is safe to open in a spreadsheet."""

import io
from pathlib import Path
from typing import IO, Any

import pandas as pd


def write_csv(table: pd.DataFrame, destination: Path | IO[str]) -> None:
    """Without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(["object", "string", "category"]):
        if any(map(_is_formula, safe[name].unique())):
            safe[name] = safe[name].map(_as_text)
    safe.to_csv(destination, index=False, lineterminator="\n")


def csv_text(table: pd.DataFrame) -> str:
    text = io.StringIO()
    write_csv(table, text)
    return text.getvalue()


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if _is_formula(cell) else cell
