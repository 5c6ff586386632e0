"""Where trials run: in this process, or on a pool of local ones. Results do not depend on which."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Protocol, TypeVar

import numpy as np

from robotrl.episode import Episode, Proposal
from robotrl.errors import RobotFault
from robotrl.rollout.loop import Rollout

_T = TypeVar("_T")


@dataclass(frozen=True)
class Job:
    proposal: Proposal
    seed: tuple[int, ...]  # all of the trial's randomness follows from this
    traced: bool = True  # if not, a worker need not send the trace


def run_jobs(rollout: Rollout, jobs: Sequence[Job]) -> Iterator[Episode]:
    """In batches. One starts only once the episodes before it have been taken, and so saved."""
    for batch in portions(jobs, 1, rollout.capacity):
        yield from rollout.batch(
            [job.proposal for job in batch], [np.random.default_rng(job.seed) for job in batch]
        )
        rollout.raise_if_interrupted()


def to_send(rollout: Rollout, jobs: Sequence[Job]) -> list[Episode]:
    """A worker's answer. Traces are most of a message, so those that are not wanted stay behind."""
    return [
        episode
        if job.traced or not episode.trace
        else replace(episode, trace=None, untraced_s=episode.seconds)
        for job, episode in zip(jobs, run_jobs(rollout, jobs), strict=True)
    ]


def portions(jobs: Sequence[_T], workers: int, capacity: int) -> list[Sequence[_T]]:
    """Even batches of at most `capacity` jobs, and as many for each worker."""
    count = workers * max(math.ceil(len(jobs) / (workers * capacity)), 1)
    ends = [len(jobs) * number // count for number in range(count + 1)]
    return [jobs[start:end] for start, end in pairwise(ends) if end > start]


class Executor(Protocol):
    supply_v: float | None = None  # where it has been measured
    on_robot: bool = False

    def run(self, jobs: Sequence[Job]) -> Iterator[Episode]:
        """Episodes in the order of the jobs."""

    def close(self) -> None: ...


class LocalExecutor(Executor):
    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout

    def run(self, jobs: Sequence[Job]) -> Iterator[Episode]:
        return run_jobs(self._rollout, jobs)

    def close(self) -> None:
        self._rollout.close()


class PoolExecutor(Executor):
    def __init__(self, recipe: Callable[[], Rollout], workers: int, capacity: int) -> None:
        self._workers, self._capacity = workers, capacity
        # A forked child would inherit the journal's lock, and forking after some libraries have run hangs.
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(workers, context, _start_worker, (recipe,))

    def run(self, jobs: Sequence[Job]) -> Iterator[Episode]:
        try:
            # Workers start here and inherit the mask, so Ctrl-C is this process's alone to handle.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                batches = self._pool.map(_work, portions(jobs, self._workers, self._capacity))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, before)
            yield from chain.from_iterable(batches)
        except BrokenExecutor:
            raise RobotFault(
                'a worker process died. Was memory short? A script needs `if __name__ == "__main__":`'
            ) from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


_worker_rollout: Rollout


def _start_worker(recipe: Callable[[], Rollout]) -> None:
    global _worker_rollout
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _worker_rollout = recipe()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(jobs: Sequence[Job]) -> list[Episode]:
    return to_send(_worker_rollout, jobs)
