"""Results as JSON that any parser takes."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 10_000


def strict_json(value: Any) -> str:
    """Write JSON in which a number that is not finite is null."""
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def json_with_rows(fields: Mapping[str, Any], name: str, table: "pd.DataFrame") -> Iterator[str]:
    """An object whose last key holds a table, a row to a line. It comes in pieces, since there may be millions."""
    encode, separator = json.JSONEncoder(allow_nan=False).encode, "\n    "
    keys = [str(key) for key in table.columns]
    yield strict_json({**fields, name: []}).removesuffix("]\n}")
    for start in range(0, len(table), ROWS_AT_ONCE):
        columns = [_strict_column(column) for _, column in table.iloc[start : start + ROWS_AT_ONCE].items()]
        lines = (encode(dict(zip(keys, row, strict=True))) for row in zip(*columns, strict=True))
        yield separator + ",\n    ".join(lines)
        separator = ",\n    "
    yield "\n  ]\n}\n"


def _strict_column(column: "pd.Series[Any]") -> list[Any]:
    return [value if isinstance(value, str) else _strict(value) for value in column.tolist()]


def _strict(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None
    return _strict(value.item()) if hasattr(value, "item") else value
