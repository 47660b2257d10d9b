"""Noticing that a strategy reads something of its own, which the look-ahead check can neither cut nor alter."""

import contextlib
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sinnbot_runtime.folders import INSTALLATION, PACKAGES

_CONNECTIONS = {"socket.connect": 1, "socket.sendto": 1, "sqlite3.connect": 0, "subprocess.Popen": 0, "os.system": 0}
"""Python's audit events, and which of their arguments says to what."""
_CODE = (".py", ".pyc", ".so", ".pyd")

_listeners: list[dict[str, None]] = []


@contextlib.contextmanager
def noting_reads() -> Iterator[dict[str, None]]:
    """Gives the files and connections that users' code opens meanwhile, in any thread, as the keys of a dict.

    Python reports them. A library that opens a file from compiled code alone goes unnoticed.
    """
    _install()
    opened: dict[str, None] = {}
    _listeners.append(opened)
    try:
        yield opened
    finally:
        _listeners.pop()


@functools.cache
def _install() -> None:
    sys.addaudithook(_hear)  # for good: Python cannot remove one


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners:
        return
    if event == "open":
        path, _, flags = arguments
        if isinstance(path, int) or flags & os.O_WRONLY or not _is_data(os.fsdecode(path)):
            return
        what = os.fsdecode(path)
    elif event in _CONNECTIONS:
        target = arguments[_CONNECTIONS[event]]
        what = ":".join(map(str, target[:2])) if isinstance(target, tuple) else str(target)
    else:
        return
    if what != ":memory:" and _is_users_doing(sys._getframe(1)):
        _listeners[-1][what] = None


def _is_data(path: str) -> bool:
    """Not code, nor a file that comes with Python, a library or the system, such as a time zone."""
    return not path.endswith(_CODE) and not path.startswith((*_libraries(), "/usr/share/", "/proc/", "/sys/", "/dev/"))


def _is_users_doing(frame: types.FrameType | None) -> bool:
    """Whether the nearest code that is not a library's is the user's. Ours reads caches of models and machine code."""
    while frame is not None:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in PACKAGES and file.startswith(_own_folders()):
            if not module.startswith("data.") or module.startswith("data.calendar"):  # `data` reads on request
                return False
        elif not file.startswith(("<frozen", *_libraries())):
            return True
        elif module.startswith("numba.") or frame.f_code.co_name == "<module>":  # a library that sets itself up
            return False
        frame = frame.f_back
    return True  # a pool's thread


@functools.cache
def _libraries() -> tuple[str, ...]:
    installed = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    return tuple(f"{path}{os.sep}" for path in (sysconfig.get_path("stdlib"), *installed))


@functools.cache
def _own_folders() -> tuple[str, ...]:
    return tuple(f"{INSTALLATION / name}{os.sep}" for name in PACKAGES)
