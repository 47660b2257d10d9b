"""Finding a strategy: a built-in name, `file.py:function`, the function itself, or a DataFrame of weights."""

import contextlib
import functools
import hashlib
import importlib
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sinnbot_runtime.errors import InputError, unknown
from strategies.contract import Strategy
from strategies.failures import failure
from strategies.imports import Module, forget_if_edited, look_in, own_modules
from strategies.weights import FixedWeights

StrategyLike = str | Callable[..., Any] | Strategy | pd.DataFrame | pd.Series

BUILT_IN = {
    "neural": "strategies.builtin.neural",
    "neural-neutral": "strategies.builtin.neural",
    "rise-fall": "strategies.builtin.trend",
    "hold": "strategies.builtin.passive",
    "equal-weight": "strategies.builtin.passive",
    "vol-target": "strategies.builtin.vol_target",
    "crossover": "strategies.builtin.trend",
}


def find(strategy: StrategyLike) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    if isinstance(strategy, pd.DataFrame | pd.Series):
        return Strategy.of(FixedWeights(strategy))
    if callable(strategy):
        name = getattr(strategy, "__name__", "").replace("_", "-")
        if name in BUILT_IN and strategy is _built_in(name).function:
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
        raise unknown("strategy", strategy, BUILT_IN)
    return _from_file(Path(path), name)


@functools.cache
def _built_in(name: str) -> Strategy:
    function = getattr(importlib.import_module(BUILT_IN[name]), name.replace("-", "_"))
    return Strategy.of(function, name, built_in=True, buy_once=name == "hold")


def _from_file(path: Path, name: str) -> Strategy:
    try:
        text = path.read_bytes()
        look_in(path.resolve().parent)
        module = _imported(path.resolve(), text, _digest(text, _fresh_modules(text)))
        modules = _fresh_modules(text)  # again, because the file may have added to `sys.path`
    except OSError as error:
        raise InputError(f"Cannot read the strategy file {error.filename}: {error.strerror}.") from None
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise unknown(f"function in {path}:", name, own)
    return Strategy.of(
        function,
        name,
        source=_digest(text, modules),
        files=(path, *(each.path for each in modules.values())),
        reload=functools.partial(_afresh, path.resolve(), text, name),
    )


def _fresh_modules(text: bytes) -> dict[str, Module]:
    """The user's own that it imports, of which no older code will be run."""
    modules = own_modules(text)
    if forget_if_edited(modules):
        _imported.cache_clear()
    return modules


def _digest(text: bytes, modules: Mapping[str, Module]) -> str:
    """Logs hold it, so that of a file with no modules must never change."""
    digest = hashlib.sha256(text)
    for name in sorted(modules):
        digest.update(repr((name, modules[name].text)).encode())
    return digest.hexdigest()[:16]


@functools.lru_cache(maxsize=32)
def _imported(path: Path, text: bytes, digest: str) -> types.ModuleType:
    """Under a private name, because the file may well be called `strategies.py`."""
    return _run(path, text, f"_sinnbot_user_{digest}")


def _afresh(path: Path, text: bytes, name: str) -> Any:
    return getattr(_run(path, text, "_sinnbot_user_afresh"), name)


def _run(path: Path, text: bytes, name: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise failure(path.name, error, str(path)) from error
    return module
