"""Results as JSON that any parser takes."""

import json
import math
from typing import Any


def strict_json(value: Any) -> str:
    """With null, never NaN."""
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None
    return _strict(value.item()) if hasattr(value, "item") else value
