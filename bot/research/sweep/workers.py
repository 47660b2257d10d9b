"""Where a sweep's batches run: this machine's cores, or a Dask cluster.

The workers are processes and not threads, because a strategy holds the interpreter's lock and may use globals.
"""

import contextlib
import mmap
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.engine.scoring import SCORE
from bot.research.sweep.candidates import Job
from sinnbot_runtime.errors import InputError

Choices = NDArray[np.int64]
Scores = NDArray[Any]
Finished = Iterator[slice]
"""Yields each batch of the planned candidates, once its scores are filled in."""

CAN_FORK = sys.platform == "linux"
FREE, TAKEN, DONE = range(3)  # the states of a batch

_job: Job  # set only in a spawned worker process


def room_for_scores(count: int) -> Scores:
    """Return an empty array for a sweep's scores, in memory that this process shares with its forks."""
    return np.frombuffer(mmap.mmap(-1, count * SCORE.itemsize), SCORE)


def on_cores(job: Job, planned: Choices, scores: Scores, batches: Sequence[slice], workers: int) -> Finished:
    """Score the batches in up to `workers` processes on this machine, and yield each batch as it is finished."""
    if workers > 1:
        in_processes = _forked if CAN_FORK else _spawned
        yield from in_processes(job, planned, scores, batches, workers)
        return
    for batch in batches:
        scores[batch] = job.score(planned[batch])
        yield batch


def on_cluster(job: Job, planned: Choices, scores: Scores, batches: Sequence[slice], address: str) -> Finished:
    """Score the batches on the Dask cluster at `address`, and yield each batch as it is finished."""
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask: install sinnbot with its `cluster` extra.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask warns that the bars are large
        # A task rather than scattered data, so that the scheduler can redo it if its worker dies.
        shipped = client.submit(pickle.loads, _pack(job), pure=False)
        running = {client.submit(Job.score, shipped, planned[batch], pure=False): batch for batch in batches}
        for future in distributed.as_completed(running, loop=client.loop):
            scores[running[future]] = future.result()
            yield running.pop(future)


def _forked(job: Job, planned: Choices, scores: Scores, batches: Sequence[slice], workers: int) -> Finished:
    """Score the batches in this process and its forks. Each takes the next free batch from shared memory.

    A process pool's start and messages would take longer than many a sweep. There is no lock: a batch that is taken
    twice gives the same scores twice. A batch that a fork fails to finish is scored again here, where its error can be
    raised.
    """
    states = np.frombuffer(mmap.mmap(-1, len(batches)), np.uint8)
    reported = np.zeros(len(batches), bool)
    parent = os.getpid()

    def score_batch(number: int) -> None:
        states[number] = TAKEN
        scores[batches[number]] = job.score(planned[batches[number]])
        states[number] = DONE

    def work_in_fork() -> None:
        """Score free batches until there are none or the parent has died.

        On an error, leave the batch to the parent.
        """
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
        with contextlib.suppress(Exception):
            for number in range(len(batches)):
                if states[number] == FREE and os.getppid() == parent:
                    score_batch(number)

    def newly_done() -> Finished:
        """Yield the batches that have been finished since the last call."""
        for number in np.flatnonzero((states == DONE) & ~reported).tolist():
            reported[number] = True
            yield batches[number]

    forks = [multiprocessing.get_context("fork").Process(target=work_in_fork, daemon=True) for _ in range(workers - 1)]
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about BLAS's idle threads
            for fork in forks:
                fork.start()
        for number in range(len(batches)):
            if states[number] == FREE:
                score_batch(number)
                yield from newly_done()
        while (states != DONE).any() and (alive := [fork.sentinel for fork in forks if fork.is_alive()]):
            multiprocessing.connection.wait(alive, 0.001)
        for number in np.flatnonzero(states != DONE).tolist():
            score_batch(number)
        yield from newly_done()
    finally:
        for fork in forks:
            if fork.is_alive():
                fork.kill()


def _spawned(job: Job, planned: Choices, scores: Scores, batches: Sequence[slice], workers: int) -> Finished:
    """Score the batches in new worker processes, on systems where forking is not safe."""
    import loky

    pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(_pack(job),))
    try:
        running = {pool.submit(_score, planned[batch]): batch for batch in batches}
        for future in as_completed(running):
            scores[running[future]] = future.result()
            yield running.pop(future)
    finally:
        pool.shutdown(kill_workers=True)


def _pack(job: Job) -> bytes:
    """Pickle a job for another process. The user's strategy file goes inside, since that process cannot import it."""
    import cloudpickle

    if job.strategy.source:
        with contextlib.suppress(KeyError, AttributeError):
            cloudpickle.register_pickle_by_value(sys.modules[job.strategy.function.__module__])
    return bytes(cloudpickle.dumps(job))


def _start_worker(packed: bytes) -> None:
    """Give a spawned worker process its job. Ctrl-C is left to the parent to handle."""
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _job = pickle.loads(packed)


def _score(choices: Choices) -> Scores:
    """Score a batch in a spawned worker process, with the job that the worker was started with."""
    return _job.score(choices)
