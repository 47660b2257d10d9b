"""The user's own modules that a strategy's file imports. They are part of the strategy."""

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


class Module(NamedTuple):
    path: Path
    text: bytes


_folders: list[str] = []  # those that were added to `sys.path`
_seen: dict[str, Module] = {}  # by name, what Python has imported or will


def is_installed(package: str, file: str) -> bool:
    """Whether it comes with Python, sinnbot or an installed package: not the user's to edit."""
    return (
        package in sys.stdlib_module_names or package in PACKAGES or "site-packages" in file or "dist-packages" in file
    )


def look_in(folder: Path) -> None:
    """After the libraries, so that a strategy's neighbours cannot hide them, but before another strategy's folder."""
    sys.path[:] = [each for each in sys.path if each not in _folders]
    if str(folder) not in sys.path:
        _folders[:] = dict.fromkeys([str(folder), *_folders])
    sys.path.extend(_folders)


def own_modules(text: bytes) -> dict[str, Module]:
    """By name, all that this code's `import` statements lead to, be it through each other. Nothing is run."""
    importlib.invalidate_caches()
    found: dict[str, Module] = {}
    waiting = list(_names_imported(text, ""))
    while waiting:
        for name, path in _own_files(waiting.pop()):
            if name not in found:
                found[name] = Module(path, path.read_bytes())
                package = name if path.name == "__init__.py" else name.rpartition(".")[0]
                waiting += _names_imported(found[name].text, package)
    return found


def forget_if_edited(modules: Mapping[str, Module]) -> bool:
    """If one of them has changed, all are to be imported anew, since they hold parts of each other."""
    is_edited = any(_seen.get(name, module) != module for name, module in modules.items())
    if is_edited:
        packages = {name.partition(".")[0] for name in _seen}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        _seen.clear()
    for name in modules.keys() - _seen.keys():
        with contextlib.suppress(OSError):  # Python trusts its bytecode if the size and the second are the same
            Path(importlib.util.cache_from_source(str(modules[name].path))).unlink()
    _seen.update(modules)
    return is_edited


def _names_imported(text: bytes, package: str) -> Iterator[str]:
    """Inside functions too. What follows `from x import` may be a module."""
    with contextlib.suppress(SyntaxError, ValueError):  # running it will tell the user
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in node.names)


def _own_files(name: str) -> Iterator[tuple[str, Path]]:
    """Of that module and the packages that it is in, each after its name."""
    parts, folders = name.split("."), sys.path
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, folders)
        if spec is None or is_installed(parts[0], spec.origin or ""):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())
