"""These functions compress a page's data, so that it can hold every bar and trade. `unpack.js` reverses them."""

import base64
import gzip
import json
from typing import Any

import numpy as np


def pack_text(text: str) -> str:
    """Return text as gzip in base 64, for embedding in a page. The same text always gives the same result."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), compresslevel=2, mtime=0)).decode()


def pack(value: Any) -> str:
    """Return plain values and numpy arrays as compressed JSON, for embedding in a page."""
    return pack_text(json.dumps(value, separators=(",", ":"), allow_nan=False, default=_array_as_json))


def _array_as_json(array: Any) -> Any:
    """Convert a numpy array to something that JSON can hold, for `json.dumps`.

    Times become {"steps": [...]}: the milliseconds from each time to the next, starting from 1970.
    """
    if array.dtype.kind == "M":  # The steps between times repeat, and so compress to almost nothing.
        return {"steps": np.diff(array.astype("datetime64[ms]").view(np.int64), prepend=0).tolist()}
    if array.dtype.kind == "f":  # JSON has no NaN, and Plotly leaves a gap for a null.
        array = np.where(np.isnan(array), None, array)
    return array.tolist()
