"""What every searcher offers.

A run is resumed by replaying `ask` and `tell` from the journal. So a searcher must draw all of its
randomness from the generator that `ask` is given, and depend on nothing but what it is told.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import Field

from robotrl.episode import Episode, Proposal
from robotrl.options import Options as BaseOptions
from robotrl.policies.base import Policy
from robotrl.robot.observation import Goal, GoalRelabeller
from robotrl.robot.spec import RobotSpec
from robotrl.safety.envelope import Envelope
from robotrl.types import Array, Json, Rng

# A length in the unit cube: a share of each parameter's range.
Step = Annotated[float, Field(gt=0, le=1)]
MAX_BATCH = 1000


class Simulator(Protocol):
    """A model of the robot that a searcher may try proposals on, as often as it likes."""

    def run(self, proposal: Proposal, rng: Rng) -> Episode: ...

    def batch(
        self, proposals: Sequence[Proposal], robots: Sequence[int], seed: int, spread: float
    ) -> list[Episode]:
        """On robots from its posterior, with that much of its spread. A seed and a number give one robot."""

    def fit(self, trial: Episode, rng: Rng) -> Json:
        """Its posterior, given one more trial of the robot."""

    def adopt(self, fitted: Json) -> None:
        """Draw robots from this posterior from now on."""


class Checkpoints:
    """Where a searcher does work that is expensive. This one stores and shows nothing."""

    def kept(self, name: str, version: int, work: Callable[[], Json]) -> Json:
        """The result of the work, which a resumed run takes from its journal. The name must be new each time."""
        return work()

    def proposed(self, phase: str, number: int) -> list[Proposal]:
        """A round's proposals, if a run that is resumed had made them already."""
        return []

    def thinking(self, what: str, share: float) -> None:
        """Show that this share of some work is done."""


@dataclass(frozen=True)
class Problem:
    """All that a searcher may know in advance."""

    spec: RobotSpec
    policy: Policy
    trials: int
    steps: int = 1  # in a whole trial
    least_reward: float = 0.0  # for a whole trial
    # That a gait may draw, as the mean of many robots. A searcher is told scores that are discounted for it.
    current_ratio: float = math.inf
    one_robots_ratio: float = (
        math.inf
    )  # the same with no margin, for a searcher that allows for their spread itself
    simulator: Simulator | None = None  # for a searcher that `simulates`
    goal: Goal | None = None
    envelope: Envelope | None = None
    desk: Checkpoints = field(default_factory=Checkpoints)
    relabel: GoalRelabeller | None = None
    objective: str | None = None  # the task's, if it offers a choice


class Searcher(ABC):
    """Subclasses raise InputError for a problem that does not suit."""

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    needs: frozenset[str] = frozenset()  # the sensors that it reads
    keeps_traces: ClassVar[bool] = False  # whether `tell` reads `Episode.trace`; if not, that is None
    needs_step_rewards: ClassVar[bool] = False
    simulates: ClassVar[bool] = False
    stages_trials: ClassVar[bool] = False  # whether its proposals have scenarios, which only MuJoCo is given
    policies: ClassVar[tuple[str, ...]] = ()  # the only ones that it can train, the usual one first

    def __init__(self, problem: Problem, options: Any) -> None:
        self.problem = problem
        self.options = options
        self.parameters = problem.policy.parameters
        self.centre = self.parameters.to_cube(self.parameters.start)

    @abstractmethod
    def ask(self, rng: Rng) -> list[Proposal]:
        """The next round's proposals. They may be run in parallel."""

    @abstractmethod
    def tell(self, episodes: Sequence[Episode]) -> None:
        """Learn from the round's scored episodes, in order. The last round may have only its first few."""

    def recommend(self) -> Array:
        """The best estimate of good parameters, which is not the luckiest trial. By default, `centre`."""
        return self.parameters.from_cube(self.centre)

    def gentler_start(self) -> Array | None:
        """If the start proved too much for the robot: what the verdict measures, and the run may keep, in its place."""
        return None

    def propose(self, points: Iterable[Array]) -> list[Proposal]:
        """Proposals for points of the unit cube."""
        return [Proposal(self.parameters.from_cube(point)) for point in points]

    def points(self, episodes: Sequence[Episode]) -> list[Array]:
        """Where in the unit cube the episodes were run."""
        return [self.parameters.to_cube(episode.proposal.params) for episode in episodes]
