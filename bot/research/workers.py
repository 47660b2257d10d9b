"""Where a sweep's batches run: this machine's cores, or a Dask cluster."""

import contextlib
import multiprocessing
import pickle
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.research.candidates import Job
from data.errors import InputError

Batches = Sequence[NDArray[np.int64]]
Scored = Iterator[tuple[int, NDArray[Any]]]
"""Each batch's number and scores, as it finishes."""

CAN_FORK = sys.platform == "linux"  # a fork starts in milliseconds, with the bars and machine code in place

_job: Job  # in a worker process


def here(job: Job, batches: Batches) -> Scored:
    return ((number, job.score(batch)) for number, batch in enumerate(batches))


def on_cores(job: Job, batches: Batches, workers: int) -> Scored:
    """Processes, not threads: a user's strategy may hold the interpreter lock, or keep state in globals."""
    if CAN_FORK:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _adopt, (job,))
    else:
        import loky

        pool = loky.ProcessPoolExecutor(workers, initializer=_adopt, initargs=(_pack(job),))
    others = multiprocessing.active_children()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
            numbers = {pool.submit(_score, batch): number for number, batch in enumerate(batches)}
        for future in as_completed(numbers):
            yield numbers.pop(future), future.result()
    except BaseException as error:
        for worker in set(multiprocessing.active_children()).difference(others):
            worker.kill()
        if isinstance(error, BrokenExecutor):
            raise InputError("A worker process died, perhaps for want of memory. Try --workers 1.") from error
        raise
    finally:
        pool.shutdown()


def on_cluster(job: Job, batches: Batches, address: str) -> Scored:
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask: install sinnbot with its `cluster` extra.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, warnings.catch_warnings(action="ignore", category=UserWarning):  # that the bars are large
        # A task rather than scattered data, so that the scheduler can redo it if its worker dies.
        shipped = client.submit(pickle.loads, _pack(job), pure=False)
        numbers = {client.submit(Job.score, shipped, batch, pure=False): number for number, batch in enumerate(batches)}
        for future in distributed.as_completed(numbers, loop=client.loop):
            yield numbers.pop(future), future.result()


def _pack(job: Job) -> bytes:
    """With the user's strategy file inside, since the other side cannot import it."""
    import cloudpickle

    if job.strategy.source:
        with contextlib.suppress(KeyError, AttributeError):
            cloudpickle.register_pickle_by_value(sys.modules[job.strategy.function.__module__])
    return bytes(cloudpickle.dumps(job))


def _adopt(job: Job | bytes) -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    _job = pickle.loads(job) if isinstance(job, bytes) else job


def _score(batch: NDArray[np.int64]) -> NDArray[Any]:
    return _job.score(batch)
