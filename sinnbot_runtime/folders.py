"""Where files go at run time: never into the installed package. `SINNBOT_HOME` overrides both folders."""

import os
from pathlib import Path

import platformdirs

INSTALLATION = Path(__file__).parents[1]
PACKAGES = ("bot", "data", "sinn", "sinnbot_runtime", "strategies")  # ours, in that folder


def cache_folder() -> Path:
    """For what can be rebuilt: machine code and fitted models."""
    return Path(os.environ.get("SINNBOT_HOME") or platformdirs.user_cache_dir("sinnbot"))


def data_folder() -> Path:
    """For what cannot, and so must survive a cache clean-up: the price store and the trial log."""
    return Path(os.environ.get("SINNBOT_HOME") or platformdirs.user_data_dir("sinnbot"))
