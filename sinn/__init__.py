"""A small neural network, written from scratch.

Start reading at `network` (the interface), then `passes` (forward and backward) and `descent` (an epoch).
"""

from typing import TYPE_CHECKING

from sinnbot_runtime.lazy import lazy_names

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
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "errors": "DivergedError FileFormatError NotFittedError",
            "initial": "Constant Normal Scaled Uniform",
            "network": "Ensemble Network",
            "series": "Scaler SeriesForecaster windows",
            "training": "History Training",
        },
    )
