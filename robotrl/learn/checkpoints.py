"""A searcher's expensive work, kept in the run's journal."""

from collections.abc import Callable

import numpy as np

from robotrl.episode import Proposal
from robotrl.learn.base import Checkpoints
from robotrl.rollout.progress import Progress
from robotrl.store.folder import RunWriter
from robotrl.store.records import Asked, Checkpoint
from robotrl.types import Json


class JournalCheckpoints(Checkpoints):
    def __init__(self, run: RunWriter, progress: Progress) -> None:
        self._run, self._progress = run, progress
        self._done, self._asked = {}, {}
        for record in run.records():
            if isinstance(record, Checkpoint):
                self._done[record.name, record.version] = record.data
            elif isinstance(record, Asked):
                self._asked[str(record.phase), record.round] = record.proposals

    def kept(self, name: str, version: int, work: Callable[[], Json]) -> Json:
        if (name, version) in self._done:
            return self._done.pop((name, version))
        data = work()
        self._run.append(Checkpoint(name=name, version=version, data=data))
        return data

    def proposed(self, phase: str, number: int) -> list[Proposal]:
        return [each.proposal(Proposal(np.zeros(0))) for each in self._asked.get((phase, number), ())]

    def thinking(self, what: str, share: float) -> None:
        self._progress.thinking(what, share)
