"""Get a round of proposals scored: from the journal where they already were, else from the robot.

Whether replayed or run, a round goes through the same steps in the same order. That is why a resumed run
ends where an unbroken one would.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.rollout.executors import Executor, Job
from robotrl.safety.interrupts import unbroken
from robotrl.store.folder import RunWriter
from robotrl.store.records import Asked, Phase, Proposed, Tried

MAX_REPEATS = 3
TRACED_SEARCH_TRIALS = 500  # later ones, and staged ones, keep no trajectory, unless the searcher reads them


@dataclass(frozen=True)
class Scored:
    result: Tried
    episode: Episode


class TrialScheduler:
    def __init__(
        self,
        run: RunWriter,
        phase: Phase,
        executor: Executor,
        on_trial: Callable[[Tried], None],
        keeps_traces: bool = False,
    ) -> None:
        self._run, self._phase, self._executor = run, phase, executor
        self._on_trial, self._keeps_traces = on_trial, keeps_traces
        self._past: Iterator[Asked | Tried] = (
            record
            for record in (run.records() if phase != "eval" else ())
            if isinstance(record, Asked | Tried) and record.phase == phase
        )
        self.spent = 0

    def seed(self, *place: int) -> tuple[int, ...]:
        # The length comes first, since numpy pads a seed with zeros.
        return (
            len(place),
            get_args(Phase).index(self._phase),
            *place,
            self._run.header.config["search"]["seed"],
        )

    def score(
        self,
        number: int,
        proposals: Sequence[Proposal],
        budget: float = math.inf,
        alike: int = 1,
        harmful: Callable[[list[Scored]], bool] | None = None,
    ) -> list[Scored]:
        """Results in order, as far as the budget of rollouts went without a gap.

        So many trials in a row as `alike` draw the same robot, commands and noise. A real robot is spared the
        rest, once the results so far are `harmful`.
        """
        proposals = self._announce(number, proposals[: int(min(len(proposals), budget - self.spent))])
        waiting = deque(range(len(proposals)))
        attempts, failures = Counter[int](), Counter[int]()
        done: dict[int, Scored] = {}

        def take(result: Tried, episode: Episode) -> None:
            slot = waiting.popleft()
            self.spent += 1
            attempts[slot] += 1
            if result.score is None:
                waiting.append(slot)
            else:
                done[slot] = Scored(result, episode)
            self._on_trial(result)

        def so_far() -> list[Scored]:
            return [done[slot] for slot in range(min(waiting, default=len(proposals)))]

        while waiting and self.spent < budget and (past := next(self._past, None)):
            if not isinstance(past, Tried) or (past.round, past.slot) != (number, waiting[0]):
                raise self._diverged(number)
            trace = self._run.trace(past) if self._keeps_traces and past.traced else None
            take(past, past.episode(proposals[past.slot], trace))
        while waiting and self.spent < budget:
            slots = list(waiting)[: int(min(len(waiting), budget - self.spent))]
            if harmful and self._executor.on_robot:
                if harmful(so_far()):
                    break
                slots = slots[:1]
            worlds = [
                own.scenario.world if own.scenario else slot // alike for slot, own in enumerate(proposals)
            ]
            jobs = [
                Job(
                    proposals[slot],
                    self.seed(number, worlds[slot], attempts[slot]),
                    self._wants_trace(proposals[slot]),
                )
                for slot in slots
            ]
            for index, episode in enumerate(self._executor.run(jobs)):
                slot = slots[index]
                with unbroken():
                    result = self._record(number, slot, attempts[slot], episode)
                take(result, result.episode(proposals[slot], episode.trace if self._keeps_traces else None))
                failures[slot] += episode.ending is Ending.UNMEASURED
                if episode.ending is Ending.FAULT:
                    raise RobotFault(episode.detail)
                if failures[slot] > MAX_REPEATS:
                    raise RobotFault(f"a measurement failed {failures[slot]} times running: {episode.detail}")
        return so_far()

    def _announce(self, number: int, proposals: Sequence[Proposal]) -> list[Proposal]:
        stored = tuple(Proposed.of(proposal, self._run.header) for proposal in proposals)
        asked = Asked(phase=self._phase, round=number, proposals=stored)
        past = next(self._past, None)
        if past is None:
            self._run.append(asked)
            return list(proposals)
        if not isinstance(past, Asked) or past.round != number or not _alike(past, asked):
            raise self._diverged(number)
        return [proposed.proposal(again) for proposed, again in zip(past.proposals, proposals, strict=True)]

    def _wants_trace(self, proposal: Proposal) -> bool:
        early = self.spent < TRACED_SEARCH_TRIALS and not proposal.scenario
        return self._keeps_traces or self._phase != "search" or early

    def _record(self, number: int, slot: int, attempt: int, episode: Episode) -> Tried:
        result = Tried(
            phase=self._phase,
            round=number,
            slot=slot,
            attempt=attempt,
            ending=episode.ending,
            score=episode.score,
            success=episode.success,
            limit=episode.limit,
            detail=episode.detail,
            measures=episode.measures,
            rms_current_a=episode.measures.get("rms_current_a"),
            terminal=episode.terminal,
            seconds=episode.seconds,
            traced=self._wants_trace(episode.proposal) and episode.trace is not None,
        )
        try:
            if result.traced and episode.trace:
                self._run.save_trace(result, episode.trace)
        except OSError:
            # A full disk may still have room for the score, which is all that most searchers need.
            if not self._keeps_traces:
                self._run.append(result.model_copy(update={"traced": False}))
            raise
        self._run.append(result)
        return result

    def _diverged(self, number: int) -> InputError:
        versions = ", ".join(f"{name} {version}" for name, version in self._run.header.versions.items())
        return InputError(
            f"{self._run.path} cannot be resumed: round {number} no longer replays as it ran. It began with "
            f"{versions}; install those to go on. `report`, `eval` and `play` still work"
        )


def _alike(one: Asked, other: Asked) -> bool:
    """Equal but for the rounding that another processor may bring."""
    a, b = (
        [value for p in asked.proposals for value in (*p.params, p.noise_std, p.explore)]
        for asked in (one, other)
    )
    return len(a) == len(b) and np.allclose(a, b, rtol=1e-7, atol=1e-9)
