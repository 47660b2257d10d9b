"""These functions write results as standard JSON, without the NaN and Infinity that many parsers refuse."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 10_000


def strict_json(value: Any) -> str:
    """Return `value` as indented JSON, with null for each number that is not finite."""
    return json.dumps(_json_safe(value), indent=2, allow_nan=False)


def json_with_rows(fields: Mapping[str, Any], name: str, table: "pd.DataFrame") -> Iterator[str]:
    """Yield the text of a JSON object that has `fields`, and then `table` under the key `name`.

    Each row of the table is an object on a line of its own. The text comes in pieces, since there may be millions of
    rows.
    """
    encode = json.JSONEncoder(allow_nan=False).encode
    separator = "\n    "
    keys = [str(key) for key in table.columns]
    # Write the object with an empty list at its end, and leave that list open.
    yield strict_json({**fields, name: []}).removesuffix("]\n}")
    for start in range(0, len(table), ROWS_AT_ONCE):
        columns = [_json_safe_column(column) for _, column in table.iloc[start : start + ROWS_AT_ONCE].items()]
        lines = (encode(dict(zip(keys, row, strict=True))) for row in zip(*columns, strict=True))
        yield separator + ",\n    ".join(lines)
        separator = ",\n    "
    yield "\n  ]\n}\n"


def _json_safe_column(column: "pd.Series[Any]") -> list[Any]:
    """Return a column's cells as values that standard JSON can hold."""
    return [value if isinstance(value, str) else _json_safe(value) for value in column.tolist()]


def _json_safe(value: Any) -> Any:
    """Convert a value, and everything inside it, to plain values that standard JSON can hold.

    NaN, infinity and NaT become None, times become ISO 8601 text, and numpy scalars become Python's.
    """
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None  # NaT is not equal to itself.
    return _json_safe(value.item()) if hasattr(value, "item") else value
