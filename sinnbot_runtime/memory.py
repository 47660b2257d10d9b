"""This module refuses a job that cannot fit in memory before it starts, so that it does not die half-way through."""

import ctypes
import platform
from pathlib import Path

from sinnbot_runtime.errors import InputError

# A job that needs fewer bytes than this is not checked: any machine has room for it, and the check takes time.
SMALL = 2**27
GIB = 2**30
ADVICE = "Use fewer symbols, or fewer years of them."
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def require(bytes_needed: float, job: str) -> None:
    """Raise `InputError` unless this process can allocate `bytes_needed` more bytes.

    `job` is the subject of the error message, such as "Reading 500 files".
    """
    if bytes_needed > SMALL and bytes_needed > (free := available()):
        raise InputError(
            f"{job} needs about {bytes_needed / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB is free. {ADVICE}"
        )


def available() -> int:
    """Return how many more bytes this process can allocate.

    That is the machine's free memory, or less if a container's limit or `ulimit -v` leaves less.
    """
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    headrooms = [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        if path.exists() and (limit := path.read_text().strip()) != "max":
            headrooms.append(int(limit) - used.rss)
    if psutil.LINUX and (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        headrooms.append(address_limit - used.vms)
    return max(int(min(headrooms)), 0)


def release_freed_memory() -> None:
    """Return freed memory to the operating system, after a job that made many small arrays.

    glibc keeps the memory of small arrays after they are freed, and cannot use that memory for a large array.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
