"""An episode as the transitions that value learners read."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from robotrl.episode import Ending, Episode
from robotrl.policies.values.choices import Choices
from robotrl.policies.values.policy import CUT_SHORT
from robotrl.robot.observation import GoalRelabeller
from robotrl.types import Array, Rng


class Moves(NamedTuple):
    """A row for each."""

    before: Array
    choice: np.ndarray
    reward: Array  # discounted within the move
    discount: Array  # of what follows: zero after a terminal state or a safety stop, but not at the step cap
    after: Array
    stopped: np.ndarray
    continues: np.ndarray  # whether it followed the row before, in one trial
    seconds: Array

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, which: slice | np.ndarray) -> "Moves":
        return Moves(*(column[which] for column in self))


def moves_of(episode: Episode, choices: Choices, discount: float) -> list[Moves]:
    """Those that the policy chose, then any that they imply."""
    trace = episode.trace
    if trace is None or len(trace.decisions) < 2:
        return []
    steps, chosen, states = (
        trace.decisions[:, 0].astype(int),
        trace.decisions[:, 1].astype(int),
        trace.decisions[:, 2:],
    )
    stopped = episode.ending is Ending.STOPPED
    made = list(zip(steps[:-1], steps[1:], chosen[:-1], states[:-1], states[1:], strict=True))
    implied = [
        row for began, ended, choice, _, _ in made for row in choices.implied(trace, choice, began, ended)
    ]
    if chosen[-1] == CUT_SHORT and not (stopped or episode.terminal):
        made.pop()
    fading = discount ** (np.arange(len(trace.rewards) + 1) / choices.tick)
    found = []
    for rows, in_order in ((made, True), (implied, False)):
        if rows:
            began, ended, choice, before, after = map(np.array, zip(*rows, strict=True))
            rewards = np.array(
                [trace.rewards[a:b] @ fading[: b - a] for a, b in zip(began, ended, strict=True)]
            )
            last = ended == len(trace.rewards)
            onward = fading[ended - began] * ~(last & (stopped or episode.terminal))
            seconds = trace.times[ended] - trace.times[began]
            found.append(
                Moves(before, choice, rewards, onward, after, last & stopped, (began > 0) & in_order, seconds)
            )
    return found


def relabelled(moves: Moves, relabel: GoalRelabeller, copies: int, rng: Rng) -> Moves:
    """The same motions, as if the goal had lain elsewhere. One that a trial's end cut short is left out."""
    many = moves.rows(np.repeat(np.flatnonzero((moves.discount > 0) | moves.stopped), copies))
    before, after, reward, arrived = relabel(many.before, many.after, many.seconds, rng)
    return many._replace(
        before=before,
        after=after,
        reward=reward,
        discount=many.discount * ~arrived,
        continues=many.continues & False,
    )
