"""This module records the files, databases and connections that a strategy opens by itself.

The look-ahead check can neither cut nor alter such data, so `sinnbot check` warns the user about them.
"""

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

# These audit events of Python's open a connection or start a program. Each number is the index of the event's argument
# that holds the address or the command.
_CONNECTIONS = {"socket.connect": 1, "socket.sendto": 1, "sqlite3.connect": 0, "subprocess.Popen": 0, "os.system": 0}
_CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")

_recordings: list[dict[str, None]] = []  # one for each `record_external_reads` block that is open, the innermost last


@contextlib.contextmanager
def record_external_reads() -> Iterator[dict[str, None]]:
    """Yield a dict whose keys become the files and connections that the user's code opens inside this `with` block.

    Python's audit hooks report them, from any thread. A file that a library opens from compiled code goes unnoticed.
    """
    _install_audit_hook()
    opened: dict[str, None] = {}
    _recordings.append(opened)
    try:
        yield opened
    finally:
        _recordings.pop()


@functools.cache
def _install_audit_hook() -> None:
    """Have Python report every opened file and connection. This runs only once, because a hook cannot be removed."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Record the data file, connection or program of an audit event, if the user's code opened it.

    Python calls this for every audit event. It does nothing outside a `record_external_reads` block.
    """
    if not _recordings:
        return
    if event == "open":
        path, _, flags = arguments
        if isinstance(path, int) or flags & os.O_WRONLY or not _is_data_file(os.fsdecode(path)):
            return
        resource = os.fsdecode(path)
    elif event in _CONNECTIONS:
        target = arguments[_CONNECTIONS[event]]
        resource = ":".join(map(str, target[:2])) if isinstance(target, tuple) else str(target)
    else:
        return
    if resource != ":memory:" and _is_caused_by_user(sys._getframe(1)):
        _recordings[-1][resource] = None


def _is_data_file(path: str) -> bool:
    """Return whether `path` may hold the user's data: it is not code, nor a file of Python, a library or the system."""
    system_folders = (*_library_folders(), "/usr/share/", "/proc/", "/sys/", "/dev/")
    return not path.endswith(_CODE_SUFFIXES) and not path.startswith(system_folders)


def _is_caused_by_user(frame: types.FrameType | None) -> bool:
    """Return whether the user's code asked for the file or connection that `frame` is opening, by walking up the stack.

    Library frames are passed over, and so are the readers in `data`, which open only what they are asked to. A read
    does not count if the calendars or the rest of sinnbot made it, as for a cache, or if a library made it while
    setting itself up.
    """
    while frame is not None:
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in PACKAGES and file.startswith(_sinnbot_folders()):
            if not module.startswith("data.") or module.startswith("data.calendar"):
                return False
        elif not file.startswith(("<frozen", *_library_folders())):
            return True
        elif module.startswith("numba.") or frame.f_code.co_name == "<module>":
            return False
        frame = frame.f_back
    return True  # a worker thread's stack has only library frames, and the user may have started that thread


@functools.cache
def _library_folders() -> tuple[str, ...]:
    """Return the folders of the standard library and of the installed packages, each ending in a path separator."""
    installed = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    return tuple(f"{path}{os.sep}" for path in (sysconfig.get_path("stdlib"), *installed))


@functools.cache
def _sinnbot_folders() -> tuple[str, ...]:
    """Return the folders of sinnbot's own packages, each ending in a path separator."""
    return tuple(f"{INSTALLATION / name}{os.sep}" for name in PACKAGES)
