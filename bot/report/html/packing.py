"""A page's data in a form small enough that it can hold every bar and every trade. `unpack.js` reverses it."""

import base64
import gzip
import json
from typing import Any

import numpy as np


def pack_text(text: str) -> str:
    """Gzip in base 64."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), compresslevel=2, mtime=0)).decode()


def pack(value: Any) -> str:
    """Plain values and numpy arrays, as packed JSON."""
    return pack_text(json.dumps(value, separators=(",", ":"), allow_nan=False, default=_listed))


def _listed(array: Any) -> Any:
    if array.dtype.kind == "M":  # the steps from one time to the next repeat, and so compress to almost nothing
        return {"steps": np.diff(array.astype("datetime64[ms]").view(np.int64), prepend=0).tolist()}
    if array.dtype.kind == "f":  # JSON has no NaN, and Plotly leaves a gap for a null
        array = np.where(np.isnan(array), None, array)
    return array.tolist()
