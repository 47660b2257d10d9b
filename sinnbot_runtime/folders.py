"""This module says where sinnbot writes files at run time, which is never inside the installed package.

The environment variable `SINNBOT_HOME` overrides both the cache folder and the data folder.
"""

import os
from pathlib import Path

import platformdirs

INSTALLATION = Path(__file__).parents[1]
PACKAGES = ("bot", "data", "sinn", "sinnbot_runtime", "strategies")  # sinnbot's own, all inside INSTALLATION


def cache_folder() -> Path:
    """Return the folder for files that can be rebuilt, such as machine code and fitted models."""
    return Path(os.environ.get("SINNBOT_HOME") or platformdirs.user_cache_dir("sinnbot"))


def data_folder() -> Path:
    """Return the folder for files that must survive a clean-up of caches: the price store and the trial log."""
    return Path(os.environ.get("SINNBOT_HOME") or platformdirs.user_data_dir("sinnbot"))
