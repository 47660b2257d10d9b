"""Networks that were trained beforehand on a wide market of daily bars, one set for each year, and their file."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from data.timeline import periods_per_year
from sinn import storage
from sinn.kernels.arrays import Array
from sinn.network import Ensemble
from sinn.storage import FileFormatError
from sinnbot_runtime.errors import InputError
from strategies.eligibility import member_rows
from strategies.forecasting.inputs.batch import Floats
from strategies.forecasting.inputs.scanner import BUILT_IN
from strategies.forecasting.schedule import first_calendar

SHIPPED, NONE = "shipped", "none"
SHIPPED_FILE = Path(__file__).with_name("shipped") / "networks.npz"
HORIZONS = (1, 5, 20)
# Each rank is taught at this size. The long stretches overlap from day to day, and so are easily learned by heart.
RANK_WEIGHTS = np.array([1.0, 1.0, 0.6, 0.3])
RANK_UNIT = 0.6  # what one deviation of a forecast rank has been worth, in units of volatility
USUAL_LOG_SCALE = -0.35  # of a return, in those units


class Pretrained(NamedTuple):
    """What had been learned by the close of one day."""

    through: np.datetime64
    drift: float  # the members' mean return
    ranks: Ensemble  # of the next close; then from the next open, of the stretch that each of HORIZONS adds
    scales: Ensemble  # Student's t of the return over each of HORIZONS

    def predict(self, inputs: Floats, closes: int, horizon: int) -> tuple[Matrix, Matrix]:
        """The return over `closes`, the first bar from the next open and the rest of `horizon`; and the log-scale."""
        outputs = np.ascontiguousarray(self.ranks.predict(inputs).T)
        next_close, opening, *later = outputs * (RANK_UNIT / RANK_WEIGHTS[:, None])

        def after_the_first(bars: int) -> Matrix:
            total = np.zeros(len(inputs))
            for rank, (begin, end) in zip(later, itertools.pairwise(HORIZONS), strict=True):
                total += rank * np.clip(bars - begin, 0, end - begin) / (end - begin) ** 0.5
            return total

        log_scales = self.scales.predict(inputs).T[len(HORIZONS) :]
        shares = [np.interp(np.log(closes), np.log(HORIZONS), each) for each in np.eye(len(HORIZONS))]
        log_scale = np.asarray(sum(share * each for share, each in zip(shares, log_scales, strict=True)))
        width = np.exp(np.clip(log_scale - USUAL_LOG_SCALE, -1, 1))  # a rank is worth more where the range is wider
        to_close = (next_close + after_the_first(closes)) / closes**0.5 * width
        return np.stack([to_close, opening, after_the_first(horizon) / horizon**0.5]), log_scale


def is_daily(bars: Bars) -> bool:
    """Whether the members' first bars are those of a stock exchange's days. Later bars have no say."""
    times = bars.times[first_calendar(bars)]
    return len(times) > 0 and times.is_normalized and periods_per_year(times) == 252


def starting_rows(bars: Bars, networks: tuple[Pretrained, ...]) -> dict[int, Pretrained]:
    """Each network that serves these bars, by the first row that is later than all it learned from."""
    if not (networks and is_daily(bars)):
        return {}
    rows, days = np.flatnonzero(member_rows(bars)), bars.times.to_numpy().astype("datetime64[D]")
    firsts = np.searchsorted(days[rows], [each.through for each in networks], "right")
    return {int(rows[first]): each for first, each in zip(firsts, networks, strict=True) if first < len(rows)}


def save(networks: list[Pretrained], path: Path) -> None:
    """Weights are kept to half precision, which halves the file and moves no score."""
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
    """`shipped`, `none`, or a file that `sinnbot train` wrote. Oldest first."""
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
    with storage.read(path) as (header, arrays):
        if tuple(header["inputs"]) != BUILT_IN:
            raise FileFormatError(f"{path} was trained on other inputs than this version computes, so train it again")

        def ensemble(year: dict[str, Any], role: str) -> Ensemble:
            prefix = f"{year['through']}/{role}/"
            weights = {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
            return Ensemble.from_arrays(year[role], weights)

        return tuple(
            Pretrained(np.datetime64(year["through"]), year["drift"], ensemble(year, "ranks"), ensemble(year, "scales"))
            for year in header["years"]
        )
