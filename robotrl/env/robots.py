"""What an Environment steps: simulated robots, one robot behind SafeRobot, or an external environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from robotrl.episode import Scenario, Trace
from robotrl.robot.state import States
from robotrl.robot.terrain import Ground
from robotrl.types import Array, Rng

# For each row whose trial is over, the cause: Finished, OutOfSight, SafetyStop, MeasurementFailed or RobotFault.
Endings = Mapping[int, Exception]


class Finished(Exception):
    """A trial ran to its end. It is `terminal` in a state from which nothing follows, and not at the step cap."""

    def __init__(self, terminal: bool = False) -> None:
        self.terminal = terminal


class Robots(ABC):
    """Arrays have a row for each robot. Nothing is known of a row between the end of its trial and `begin`."""

    size = 1
    reading: States  # as it came, gaps and all
    state: States  # the newest value of every reading, for policies, which must not see a gap
    applied: Array  # the last commands, after the limits
    paid: Array | None = None  # the last rewards, where the world gives them and not the task

    def stage(self, scenarios: Mapping[int, Scenario]) -> None:  # noqa: B027
        """Have the next `begin` give these rows their terrain and pushes, where that can be done."""

    @abstractmethod
    def begin(self, rows: list[int], starts: Array, rngs: Sequence[Rng]) -> Endings:
        """Bring these robots to their starting poses, ready for a trial."""

    @abstractmethod
    def step(self, rows: list[int], requested: Array) -> Endings:
        """Limit the commands, hold them for one period, and check what comes back, for these rows."""

    def park(self, row: int, ending: Exception | None) -> None:  # noqa: B027
        """Stop a robot whose trial is over, or with no ending is abandoned. Raises if that goes wrong."""

    @abstractmethod
    def measure(self, row: int, trace: Trace) -> dict[str, float]:
        """The figures that are taken once, after parking."""

    def ground(self, row: int) -> Ground | None:
        """What it is on, if that is known and is no level floor."""
        return None

    def raise_if_interrupted(self) -> None:  # noqa: B027
        """A signal that came during parking waits for this call, so that the trial can be saved first."""

    def close(self) -> None:  # noqa: B027
        """Safe to call again."""
