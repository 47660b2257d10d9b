"""This module finds the user's own modules that a strategy file imports, and has them reloaded after an edit.

Those modules are part of the strategy, so their text goes into the strategy's digest.
"""

import ast
import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from sinnbot_runtime.folders import PACKAGES


class UserModule(NamedTuple):
    """The file of one of the user's own modules, with the text that the file had when it was read."""

    path: Path
    text: bytes


_strategy_folders: list[str] = []  # the folders that were added to `sys.path`, the newest first
_known_modules: dict[str, UserModule] = {}  # the version of each module that Python has imported or is about to import


def is_installed(package: str, file: str) -> bool:
    """Return whether a module's top-level `package` comes with Python, with sinnbot or from an installed library.

    `file` is the module's path. Any other module is the user's own code, which may be edited between runs.
    """
    return (
        package in sys.stdlib_module_names or package in PACKAGES or "site-packages" in file or "dist-packages" in file
    )


def add_to_import_path(folder: Path) -> None:
    """Put a strategy file's folder on `sys.path`, so that the strategy can import the modules beside it.

    The folder goes after the libraries, so that those modules cannot hide a library, but before the folders of
    strategies that were loaded earlier.
    """
    sys.path[:] = [each for each in sys.path if each not in _strategy_folders]
    if str(folder) not in sys.path:
        _strategy_folders[:] = dict.fromkeys([str(folder), *_strategy_folders])
    sys.path.extend(_strategy_folders)


def user_modules(text: bytes) -> dict[str, UserModule]:
    """Return, by name, the user's own modules that the source code `text` imports, directly or through each other.

    The import statements are only parsed. No code is run.
    """
    importlib.invalidate_caches()
    modules: dict[str, UserModule] = {}
    waiting = list(_names_imported(text, ""))
    while waiting:
        for name, path in _user_files(waiting.pop()):
            if name not in modules:
                modules[name] = UserModule(path, path.read_bytes())
                package = name if path.name == "__init__.py" else name.rpartition(".")[0]
                waiting += _names_imported(modules[name].text, package)
    return modules


def forget_if_edited(modules: Mapping[str, UserModule]) -> bool:
    """Make Python import the user's modules anew if any of `modules` was edited, and return whether one was.

    All the user's modules are dropped from `sys.modules` together, because they hold references to each other.
    """
    is_edited = any(_known_modules.get(name, module) != module for name, module in modules.items())
    if is_edited:
        packages = {name.partition(".")[0] for name in _known_modules}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        _known_modules.clear()
    for name in modules.keys() - _known_modules.keys():
        # Python would trust a stale .pyc file after an edit that kept the file's size and its time to the second.
        with contextlib.suppress(OSError):
            Path(importlib.util.cache_from_source(str(modules[name].path))).unlink()
    _known_modules.update(modules)
    return is_edited


def _names_imported(text: bytes, package: str) -> Iterator[str]:
    """Yield the full dotted name of everything that the source code `text` imports, inside functions too.

    `from x import y` yields "x.y", because y may be a module. Relative imports are resolved against `package`.
    """
    with contextlib.suppress(SyntaxError, ValueError):  # the error is reported when the file is run
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in node.names)


def _user_files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and the source file of the module `name` and of each package above it, without importing them.

    Nothing is yielded for an installed library.
    """
    parts = name.split(".")
    folders = sys.path
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, folders)
        if spec is None or is_installed(parts[0], spec.origin or ""):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())
