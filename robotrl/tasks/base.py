"""What every task offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self, final

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Scenario, Trace
from robotrl.errors import InputError, suggest
from robotrl.options import Options
from robotrl.robot.objects import Objects, ObjectSection, SceneObject
from robotrl.robot.observation import Goal, GoalRelabeller, ObservationSpec
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, Transition
from robotrl.types import Array, Rng

_MOST_FEATURE = 10.0


@dataclass(frozen=True)
class Outcome:
    score: float  # in the task's unit; higher is better
    success: bool | None = None
    measures: dict[str, float] = field(default_factory=dict)  # more figures for the journal


class RewardOptions(Options):
    reward: Annotated[dict[str, float], Field(min_length=1)] | None = None  # weights of the task's features


class TaskOptions(RewardOptions):
    duration_s: PositiveFloat = 4.0
    objects: Objects = Field(default_factory=dict)  # they reach the task as `spec.model.objects`


def objects_of(options: RewardOptions) -> tuple[SceneObject, ...]:
    """A user's task may have an option of this name that means something else."""
    given = getattr(options, "objects", None)
    sections = given.items() if isinstance(given, dict) else ()
    return tuple(each.built(name) for name, each in sections if isinstance(each, ObjectSection))


class Task(ABC):
    """Subclasses raise InputError for a robot that does not suit. They use only what a real one can measure."""

    Options: ClassVar[type[RewardOptions]] = TaskOptions
    unit: str = ""
    needs: frozenset[str] = frozenset()  # the sensors that it reads
    worst: float  # no finished trial scores lower; a safety stop does
    has_success: bool = False
    withdraws: bool = False  # whether the robot goes back to its starting pose before it parks
    steady_after_s: float = 0.0  # from when a trial shows what its motion draws in the long run
    judged_for_s: float = 0.0  # how long after a motion its outcome shows
    longest_cycle_s: float = np.inf  # the longest period of a gait that it can score
    below_zero_is_nothing: bool = False  # whether a negative score may count as no reward at all
    rewards_each_step: bool = True  # if not, there is only the score
    looks_back: int = 1  # steps from a Transition's `earlier` to its `after`
    goal: Goal | None = None  # lets a planner know the rewards, and not learn them
    view: ObservationSpec | None = None  # what a policy must see for this task, if not the joints
    relabel: GoalRelabeller | None = None
    steered: ClassVar[bool] = False  # whether its `commands` fill the channel `command`
    feature_names: tuple[str, ...] = ()

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self.spec = spec
        self.options = options
        self.steps: int = max(1, round(options.duration_s / spec.period_s))

    @property
    def least_reward(self) -> float:
        return 0.0 if self.below_zero_is_nothing else self.worst

    def stopped_score(self, steps: int) -> float:
        """Below every finish; and among stops, the later is the better."""
        return self.worst - max(abs(self.worst), 1.0) * (1.1 - steps / self.steps) / 10

    def unready(self, states: Sequence[State]) -> str | None:
        """Why the trial cannot begin yet, given the readings since the robot reached its starting pose."""
        return None

    def commands(self, rng: Rng) -> Array:
        """(steps + 1, 3): the forward, leftward and turning speeds that a `steered` task asks for in one trial."""
        return np.zeros((self.steps + 1, 3))

    def steer(self, scenario: Scenario, rng: Rng) -> Array:
        """The same, for a task that heeds a scenario."""
        return self.commands(rng)

    def arrived(self, first: State, now: State) -> bool:
        """Whether the trial ends here, in a terminal state."""
        return False

    def features(self, trace: Trace) -> Array:
        """(steps, feature_names): what a reward may be made of. Each adds up to at most about 1 in a trial."""
        return np.zeros((len(trace.applied), 0))

    @abstractmethod
    def rewards(self, trace: Trace) -> Array:
        """One reward for each step, also for a trial that was cut short. `trace.rewards` is not yet set."""

    def step_rewards(self, steps: Transition) -> Array | None:
        """The rewards of single steps, if they need no more of the trial than that."""
        return None

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        """Score a trial that passed no limit, or raise MeasurementFailed. By default, the sum of rewards."""
        return Outcome(float(trace.rewards.sum()))

    @final
    def weighed(self) -> Self:
        """With `reward` in the options, the weighted features take the place of the task's own rewards and score."""
        if weights := self.options.reward:
            for name in weights.keys() - set(self.feature_names):
                raise InputError(
                    f"this task has no such feature; {suggest(name, self.feature_names)}",
                    f"task.reward.{name}",
                )
            self.unit, self.goal, self.relabel, self.below_zero_is_nothing = "points", None, None, False
            self.worst = -_MOST_FEATURE * sum(map(abs, weights.values())) if self.worst > -np.inf else -np.inf
        return self

    @final
    def rewarded(self, trace: Trace) -> Trace:
        if weights := self.options.reward:
            return replace(
                trace, rewards=self.features(trace) @ [weights.get(name, 0.0) for name in self.feature_names]
            )
        return replace(trace, rewards=self.rewards(trace))

    @final
    def scored(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        outcome = self.outcome(trace, measures)
        return (
            replace(outcome, score=max(float(trace.rewards.sum()), self.worst))
            if self.options.reward
            else outcome
        )


class Unscored(Task):
    """Motion for its own sake, after a pause at its starting pose."""

    worst = 0.0

    def __init__(self, spec: RobotSpec, options: Any, pause_s: float = 0.0) -> None:
        super().__init__(spec, options)
        self._pause_steps = round(pause_s / spec.period_s)

    def unready(self, states: Sequence[State]) -> str | None:
        return "it is pausing" if len(states) <= self._pause_steps else None

    def rewards(self, trace: Trace) -> Array:
        return np.zeros(len(trace.applied))
