"""The record of one trial, which serves every learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from robotrl.robot.state import Layout
from robotrl.robot.steering import CommandEnvelope
from robotrl.robot.terrain import Ground, Pushes, Terrain
from robotrl.types import Array, Pixels, Vec3

MOST_FRAMES = 6  # of its camera's that a trial keeps, evenly spread


@dataclass(frozen=True)
class Scenario:
    """Conditions that a searcher chooses for a simulated trial of a steered task, in place of drawn ones."""

    world: (
        int  # in one round, trials with the same number get the same robot and noise, so they compare closely
    )
    command: Vec3 | None = None  # held throughout
    duration_s: float | None = None  # if it is to be shorter than the task's
    terrain: Terrain | None = None
    pushes: Pushes | None = None
    envelope: CommandEnvelope | None = None  # over which commands are drawn


@dataclass(frozen=True)
class Proposal:
    """What a searcher wants tried."""

    params: Array
    noise_std: float = 0.0  # of Gaussian noise added to every command, in the command's unit
    smooth_s: float = 0.0  # the time over which that noise is smoothed
    explore: float = 0.0  # how far a policy that can explore by itself does so
    scenario: Scenario | None = None


class Ending(StrEnum):
    FINISHED = "finished"
    STOPPED = "stopped"  # by a safety limit
    UNMEASURED = "unmeasured"
    FAULT = "fault"


@dataclass(frozen=True)
class Trace:
    """A trial of T steps. Command t was given on seeing observation t, and led to observation t + 1."""

    layout: Layout
    times: Array  # (T + 1), s from the start
    observations: Array  # (T + 1, layout.size), NaN where a reading was missed
    requested: Array  # (T, joints), exploration included
    applied: Array  # (T, joints), after the limits
    noise: Array  # (T, joints), the exploration within `requested`
    rewards: Array  # (T)
    # For a policy that chooses among moves, a row for each: its first step, the choice, and the state as the
    # policy saw it. A last row holds the state at the end, and the choice −1, or −2 if that move was cut short.
    decisions: Array = field(default_factory=lambda: np.zeros((0, 2)))
    ground: Ground | None = None  # in simulation, unless it is a level floor
    frames: Mapping[int, Pixels] = field(default_factory=dict)  # the image at a few of the observations

    def __getitem__(self, channel: str) -> Array:
        return self.observations[:, self.layout.slices[channel]]

    def resampled(self, channel: str, times: Array) -> Array:
        """A channel at the given times, with its gaps bridged. It is zero if it was never read."""
        if times is self.times and np.isfinite(self[channel]).all():
            return self[channel].copy()
        return _interpolate(self[channel], self.times, times)

    def held(self) -> Array:
        """The observations as a policy saw them: a missed reading is the one before it, or else zero."""
        steps = np.arange(len(self.times))[:, None] * np.isfinite(self.observations)
        return np.nan_to_num(np.take_along_axis(self.observations, np.maximum.accumulate(steps), axis=0))

    def commanded(self, times: Array) -> Array:
        """The applied commands at the given times: the best guess at angles that are not measured."""
        return _interpolate(self.applied, self.times[1:], times)


def _interpolate(rows: Array, known: Array, wanted: Array) -> Array:
    columns = zip(rows.T, np.isfinite(rows).T, strict=True)
    return np.column_stack(
        [np.interp(wanted, known[ok], v[ok]) if ok.any() else 0 * wanted for v, ok in columns]
    )


@dataclass(frozen=True)
class Episode:
    proposal: Proposal
    ending: Ending
    score: float | None = None  # None unless it finished or was stopped
    success: bool | None = None  # None where the task has no such notion
    limit: str | None = None  # the limit that stopped it
    detail: str = ""
    measures: dict[str, float] = field(default_factory=dict)
    trace: Trace | None = None
    # Whether it finished in a state from which nothing follows, and not at the step cap.
    terminal: bool = False
    untraced_s: float = 0.0  # how long it lasted, if its trace was dropped

    @property
    def seconds(self) -> float:
        return float(self.trace.times[-1]) if self.trace else self.untraced_s


def scores(episodes: Sequence[Episode]) -> Array:
    """Scores as they are, for ranking. Every stop lies below every finish."""
    return np.array([episode.score for episode in episodes], dtype=float)


def tempered(episodes: Sequence[Episode], least: float) -> Array:
    """Scores for averaging: a stop counts as zero, or as the worst finish among these if that is lower.

    A stop's own score is far below any real one, and would drown the rest of a mean or a gradient. With no finish
    to go by, the task's `least` reward stands for the worst.
    """
    values = scores(episodes)
    stopped = np.array([episode.ending is Ending.STOPPED for episode in episodes], dtype=bool)
    values[stopped] = min(least if stopped.all() else values[~stopped].min(), 0.0)
    return values


def step_rewards(episodes: Sequence[Episode], steps: int, least: float) -> Array:
    """A row for each episode, which sums to its `tempered` score: what is judged at the end goes on its last step."""
    rewards = np.zeros((len(episodes), steps))
    for row, episode, score in zip(rewards, episodes, tempered(episodes, least), strict=True):
        given = episode.trace.rewards if episode.trace else np.zeros(steps)
        row[: len(given)] = given
        row[max(len(given) - 1, 0)] += score - given.sum()
    return rewards
