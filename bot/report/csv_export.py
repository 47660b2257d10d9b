"""Tables as CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import IO, Any

import pandas as pd


def write_csv(table: pd.DataFrame, destination: Path | IO[str]) -> None:
    """Without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in table.select_dtypes(["object", "string", "category"]):
        safe[name] = table[name].map(_as_text)
    safe.rename(columns=_as_text).to_csv(destination, index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    return (
        f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell
    )
