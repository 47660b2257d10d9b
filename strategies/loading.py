"""This module makes a `Strategy` from a built-in name, "file.py:function", a function or a DataFrame of weights."""

import contextlib
import functools
import hashlib
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sinnbot_runtime.errors import InputError, unknown_name_error
from strategies.builtin.neural import neural, neural_neutral
from strategies.builtin.passive import equal_weight, hold
from strategies.builtin.trend import crossover, rise_fall
from strategies.builtin.vol_target import vol_target
from strategies.contract import Strategy
from strategies.failures import failure
from strategies.user_modules import UserModule, add_to_import_path, forget_if_edited, user_modules
from strategies.weights import FixedWeights

StrategyLike = str | Callable[..., Any] | Strategy | pd.DataFrame | pd.Series

BUILT_IN: dict[str, Callable[..., Any]] = {
    "neural": neural,
    "neural-neutral": neural_neutral,
    "rise-fall": rise_fall,
    "hold": hold,
    "equal-weight": equal_weight,
    "vol-target": vol_target,
    "crossover": crossover,
}


def find(strategy: StrategyLike) -> Strategy:
    """Return the `Strategy` for whatever a user gave as a strategy, or raise `InputError` if there is none.

    That may be a built-in name, "file.py:function", a function, a DataFrame or Series of weights, or a `Strategy`.
    """
    if isinstance(strategy, Strategy):
        return strategy
    if isinstance(strategy, pd.DataFrame | pd.Series):
        return Strategy.of(FixedWeights(strategy))
    if callable(strategy):
        name = getattr(strategy, "__name__", "").replace("_", "-")
        if strategy is BUILT_IN.get(name):
            return _built_in(name)
        return Strategy.of(strategy)
    if not isinstance(strategy, str):
        raise InputError(
            "A strategy is a name, 'file.py:function', a function or a DataFrame of weights, "
            f"not a {type(strategy).__name__}."
        )
    if strategy in BUILT_IN:
        return _built_in(strategy)
    path, _, name = strategy.rpartition(":")
    if strategy.endswith(".py"):
        raise InputError(f"Name the function too: {strategy}:FUNCTION.")
    if not path:
        raise unknown_name_error("strategy", strategy, BUILT_IN)
    return _from_file(Path(path), name)


@functools.cache
def _built_in(name: str) -> Strategy:
    """Return the built-in strategy with this command-line name, such as "rise-fall"."""
    return Strategy.of(BUILT_IN[name], name, built_in=True, buy_once=name == "hold")


def _from_file(path: Path, name: str) -> Strategy:
    """Return the function `name` of the user's file `path` as a `Strategy`. An unchanged file is run only once."""
    try:
        text = path.read_bytes()
        full_path = path.resolve()
        add_to_import_path(full_path.parent)
        module = _import_once(full_path, text, _source_digest(text, _fresh_modules(text)))
        modules = _fresh_modules(text)  # again, because the file may have added to `sys.path`
    except OSError as error:
        raise InputError(f"Cannot read the strategy file {error.filename}: {error.strerror}.") from None
    function = getattr(module, name, None)
    if not callable(function):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise unknown_name_error(f"function in {path}:", name, defined)
    return Strategy.of(
        function,
        name,
        source=_source_digest(text, modules),
        files=(path, *(each.path for each in modules.values())),
        reload=functools.partial(_reload_function, full_path, text, name),
    )


def _fresh_modules(text: bytes) -> dict[str, UserModule]:
    """Return the user's modules that the strategy file's `text` imports. If any was edited, drop all cached imports."""
    modules = user_modules(text)
    if forget_if_edited(modules):
        _import_once.cache_clear()
    return modules


def _source_digest(text: bytes, modules: Mapping[str, UserModule]) -> str:
    """Return a digest of a strategy file's text and of the user's modules that the file imports.

    Trade logs and trial logs store this digest, so the way in which it is computed must not change.
    """
    digest = hashlib.sha256(text)
    for name in sorted(modules):
        digest.update(repr((name, modules[name].text)).encode())
    return digest.hexdigest()[:16]


@functools.lru_cache(maxsize=32)
def _import_once(path: Path, text: bytes, digest: str) -> types.ModuleType:
    """Run a strategy file as a module, once for each `digest` of its source, and return the module.

    The module gets a private name, because the file may have the name of another module, such as `strategies.py`.
    """
    return _run_as_module(path, text, f"_sinnbot_user_{digest}")


def _reload_function(path: Path, text: bytes, name: str) -> Any:
    """Run a strategy file's `text` again and return its function `name`, with none of the state of earlier calls.

    The look-ahead check uses this, so that a strategy that caches its answer in a global cannot hide a leak.
    """
    return getattr(_run_as_module(path, text, "_sinnbot_user_afresh"), name)


def _run_as_module(path: Path, text: bytes, name: str) -> types.ModuleType:
    """Execute the `text` of the user's file `path` as a new module called `name`, and return the module.

    What the file prints goes to standard error, and an exception becomes an `InputError` that shows the user's line.
    """
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise failure(path.name, error, str(path)) from error
    return module
