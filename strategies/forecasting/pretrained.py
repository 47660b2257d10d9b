"""Pretrained networks were trained beforehand on a wide market of daily bars, with one set for each year.

This module chooses which set serves which bars, and reads and writes their file.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars
from data.timeline import periods_per_year
from sinn import storage
from sinn.kernels.arrays import Array
from sinn.network import Ensemble
from sinn.storage import FileFormatError
from sinnbot_runtime.errors import InputError
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.scanner import BUILT_IN
from strategies.forecasting.schedule import first_member_rows

SHIPPED = "shipped"
NONE = "none"
SHIPPED_FILE = Path(__file__).with_name("shipped") / "networks.npz"


class Pretrained(NamedTuple):
    """One set of pretrained networks, which learned only from what was known by the close of the day `through`."""

    through: np.datetime64
    drift: float  # the mean daily return of the members that it learned from
    ranks: Ensemble  # predicts `Labels.ranks`
    scales: Ensemble  # predicts the centres, and then the log-scales (Student's t), of `Labels.returns`


def is_daily(bars: Bars) -> bool:
    """Return whether the bars are daily and follow a stock exchange's week, as the pretrained networks require.

    Only the members' first bars are looked at, so later bars cannot change the answer.
    """
    times = bars.times[first_member_rows(bars)]
    return len(times) > 0 and times.is_normalized and periods_per_year(times) == 252


def starting_rows(bars: Bars, networks: tuple[Pretrained, ...]) -> dict[int, Pretrained]:
    """Return each set of networks by the row on which it takes over: the first after all that it learned from.

    The result is empty unless the bars are daily.
    """
    if not (networks and is_daily(bars)):
        return {}
    rows = np.flatnonzero(member_rows(bars))
    days = bars.times.to_numpy().astype("datetime64[D]")
    firsts = np.searchsorted(days[rows], [each.through for each in networks], "right")
    return {int(rows[first]): each for first, each in zip(firsts, networks, strict=True) if first < len(rows)}


def save(networks: list[Pretrained], path: Path) -> None:
    """Write sets of pretrained networks to one file. Weights are stored as float16, which halves the file's size."""
    years = []
    arrays: dict[str, Array] = {}
    for each in networks:
        year: dict[str, Any] = {"through": str(each.through), "drift": each.drift}
        for role, ensemble in (("ranks", each.ranks), ("scales", each.scales)):
            year[role], weights = ensemble.to_arrays()
            arrays |= {f"{each.through}/{role}/{name}": values.astype(np.float16) for name, values in weights.items()}
        years.append(year)
    storage.write(path, {"inputs": BUILT_IN, "years": years}, arrays)


def load(name: str) -> tuple[Pretrained, ...]:
    """Return the sets of pretrained networks, oldest first, that the `networks` parameter names.

    `name` is "shipped", "none", or the path of a file that `sinnbot train` wrote. Raises InputError for a bad file.
    """
    if name == NONE:
        return ()
    path = SHIPPED_FILE if name == SHIPPED else Path(name)
    try:
        return _read(path.resolve(), path.stat().st_mtime_ns)
    except OSError as error:
        raise InputError(
            f"networks must be {SHIPPED}, {NONE} or a file from `sinnbot train`. Cannot read {path}: {error.strerror}."
        ) from None
    except FileFormatError as error:
        raise InputError(f"networks must be a file from `sinnbot train`: {error}.") from None


@functools.lru_cache(maxsize=4)
def _read(path: Path, modified: int) -> tuple[Pretrained, ...]:
    """Read a file of pretrained networks. `modified` is its time stamp, so that a changed file misses the cache."""
    with storage.read(path) as (header, arrays):
        if tuple(header["inputs"]) != BUILT_IN:
            raise FileFormatError(f"{path} was trained on other inputs than this version computes, so train it again")

        def ensemble(year: dict[str, Any], role: str) -> Ensemble:
            """Rebuild one year's ensemble from the file's arrays. `role` is "ranks" or "scales"."""
            prefix = f"{year['through']}/{role}/"
            weights = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
            return Ensemble.from_arrays(year[role], weights)

        return tuple(
            Pretrained(np.datetime64(year["through"]), year["drift"], ensemble(year, "ranks"), ensemble(year, "scales"))
            for year in header["years"]
        )
