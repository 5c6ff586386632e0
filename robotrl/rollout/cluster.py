"""Trials on a Dask cluster. Each follows from its seed alone, so one that a dead worker lost is simply run again."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

from robotrl.episode import Episode
from robotrl.errors import InputError, RobotFault, needs_extra
from robotrl.operator import Operator
from robotrl.rollout.executors import Executor, Job, portions, to_send
from robotrl.rollout.loop import Rollout

_CONNECT_S = 10
# PyBullet is not thread-safe and holds the interpreter's lock anyway, so a worker's threads take turns.
_turn = threading.Lock()
_rollouts: dict[str, Rollout] = {}


class ClusterExecutor(Executor):
    def __init__(
        self, recipe: Callable[[], Rollout], address: str, operator: Operator, capacity: int
    ) -> None:
        self._capacity = capacity
        with needs_extra("dask"):
            import distributed
        try:
            self._client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: {error}. Give the address that `dask scheduler` prints"
            ) from None
        self._lost = (distributed.KilledWorker, distributed.client.ClosedClientError, CancelledError, OSError)
        self._recipe = recipe, uuid.uuid4().hex, version("robotrl")
        if not self._client.nthreads():
            operator.say(f"The scheduler has no workers yet. Waiting for one: dask worker {address}")

    def run(self, jobs: Sequence[Job]) -> Iterator[Episode]:
        try:
            # The recipe travels with each batch, since data that only a dead worker held could not be had again.
            batches = portions(jobs, max(len(self._client.nthreads()), 1), self._capacity)
            futures = [
                self._client.submit(_work, _Parcel(*self._recipe, each), pure=False) for each in batches
            ]
            while futures:
                yield from futures.pop(0).result()
        except self._lost as error:
            raise RobotFault(
                f"the cluster lost a trial ({error!r:.300}). Check its scheduler, and that its workers have robotrl"
            ) from None

    def close(self) -> None:
        self._client.close()


class _Parcel:
    """Dask takes dataclasses and containers apart, which is slow. It leaves this whole."""

    def __init__(self, recipe: Callable[[], Rollout], name: str, release: str, jobs: Sequence[Job]) -> None:
        self.recipe, self.name, self.release, self.jobs = recipe, name, release, jobs


def _work(parcel: _Parcel) -> list[Episode]:
    with _turn:
        if parcel.name not in _rollouts:
            if version("robotrl") != parcel.release:
                raise InputError(f"a worker has robotrl {version('robotrl')}; install {parcel.release} there")
            while _rollouts:
                _rollouts.popitem()[1].close()
            _rollouts[parcel.name] = parcel.recipe()
        return to_send(_rollouts[parcel.name], parcel.jobs)
