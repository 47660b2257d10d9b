"""Refusing a job that cannot fit in memory before it starts, instead of dying half-way through it."""

import ctypes
import platform
from pathlib import Path

from sinnbot_runtime.errors import InputError

SMALL = 2**27  # bytes, or half of what our libraries take: any machine has room for this, and asking takes time
GIB = 2**30
ADVICE = "Use fewer symbols, or fewer years of them."
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def require(bytes_needed: float, job: str) -> None:
    """Raise unless this process can have that much on top of what it holds. `job` is like "Reading 500 files"."""
    if bytes_needed > SMALL and bytes_needed > (free := available()):
        raise InputError(
            f"{job} needs about {bytes_needed / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB is free. {ADVICE}"
        )


def available() -> int:
    """The least of what the machine has free, and what a container or `ulimit -v` leaves this process."""
    import psutil

    process = psutil.Process()
    used, rooms = process.memory_info(), [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        if path.exists() and (limit := path.read_text().strip()) != "max":
            rooms.append(int(limit) - used.rss)
    if psutil.LINUX and (limit_of_addresses := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(limit_of_addresses - used.vms)
    return max(int(min(rooms)), 0)


def give_back() -> None:
    """Return freed memory to the system. glibc keeps that of small arrays, and a large one cannot use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
