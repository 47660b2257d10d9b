"""`sinn` is a small neural network library, written from scratch.

Read `layers`, `activations`, `losses`, `gradients`, `optimisers` and `training`, in that order. `network` is the
interface to them. `kernels/` only makes them fast, and can be skipped.
"""

from typing import TYPE_CHECKING

from sinnbot_runtime.lazy import lazy_names

if TYPE_CHECKING:
    from sinn.initialisers import Constant as Constant
    from sinn.initialisers import Normal as Normal
    from sinn.initialisers import Scaled as Scaled
    from sinn.initialisers import Uniform as Uniform
    from sinn.network import Ensemble as Ensemble
    from sinn.network import Network as Network
    from sinn.network import NotFittedError as NotFittedError
    from sinn.series import Scaler as Scaler
    from sinn.series import SeriesForecaster as SeriesForecaster
    from sinn.series import windows as windows
    from sinn.storage import FileFormatError as FileFormatError
    from sinn.training import DivergedError as DivergedError
    from sinn.training import Training as Training
    from sinn.training import TrainingHistory as TrainingHistory
else:
    __all__, __getattr__ = lazy_names(
        __name__,
        {
            "initialisers": "Constant Normal Scaled Uniform",
            "network": "Ensemble Network NotFittedError",
            "series": "Scaler SeriesForecaster windows",
            "storage": "FileFormatError",
            "training": "DivergedError Training TrainingHistory",
        },
    )
