"""A model is saved as a numpy .npz archive of plain arrays and one JSON header. Nothing is pickled."""

import contextlib
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sinn.kernels.arrays import Array
from sinnbot_runtime.atomic import replacing

FORMAT = 1
PathLike = str | os.PathLike[str]


class FileFormatError(ValueError):
    """A saved model is damaged, is something else, or comes from a newer version."""


def write(path: PathLike, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write a model's header and arrays to an .npz file atomically, with the format's version in the header."""
    text = json.dumps({"format": FORMAT, **header}, default=lambda number: number.item())
    with replacing(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextlib.contextmanager
def read(path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Open a file that `write` made, and yield its header and its arrays by name.

    Raises `FileFormatError` if the file is damaged or has a newer format. Any error inside the `with` block, such as a
    missing key, is also reported as a damaged file.
    """
    content = Path(path).read_bytes()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] > FORMAT:
            raise FileFormatError(
                f"{path} has format {header['format']}, newer than this version reads ({FORMAT}): upgrade"
            )
        yield header, arrays
    except FileFormatError:
        raise
    except Exception as error:  # zip, numpy and JSON each fail in several ways of their own
        raise FileFormatError(f"{path} is damaged, or is not a saved network") from error
