"""A searcher's dear work, kept in the run's journal."""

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
        self._done = {(r.name, r.version): r.data for r in run.records() if isinstance(r, Checkpoint)}

    def kept(self, name: str, version: int, work: Callable[[], Json]) -> Json:
        if (name, version) in self._done:
            return self._done.pop((name, version))
        data = work()
        self._run.append(Checkpoint(name=name, version=version, data=data))
        return data

    def proposed(self, phase: str, number: int) -> list[Proposal]:
        rounds = (
            r for r in self._run.records() if isinstance(r, Asked) and (r.phase, r.round) == (phase, number)
        )
        return [each.proposal(Proposal(np.zeros(0))) for asked in rounds for each in asked.proposals]

    def thinking(self, what: str, share: float) -> None:
        self._progress.thinking(what, share)
