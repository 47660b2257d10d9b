"""A small neural network, written from scratch.

Start reading at `network` (the interface), then `passes` (forward and backward) and `descent` (an epoch).
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sinn.errors import DivergedError as DivergedError
    from sinn.errors import FileFormatError as FileFormatError
    from sinn.errors import NotFittedError as NotFittedError
    from sinn.initial import Constant as Constant
    from sinn.initial import Normal as Normal
    from sinn.initial import Scaled as Scaled
    from sinn.initial import Uniform as Uniform
    from sinn.network import Ensemble as Ensemble
    from sinn.network import Network as Network
    from sinn.series import Scaler as Scaler
    from sinn.series import SeriesForecaster as SeriesForecaster
    from sinn.series import windows as windows
    from sinn.training import History as History
    from sinn.training import Training as Training

# Names load on first use, so that `sinn.folders` can be imported without numpy and numba.
_EXPORTS = {
    "errors": ["DivergedError", "FileFormatError", "NotFittedError"],
    "initial": ["Constant", "Normal", "Scaled", "Uniform"],
    "network": ["Ensemble", "Network"],
    "series": ["Scaler", "SeriesForecaster", "windows"],
    "training": ["History", "Training"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'sinn' has no attribute {name!r}")
        return getattr(importlib.import_module(f"sinn.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
