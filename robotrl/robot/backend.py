"""The one interface to a robot, simulated or real. Only SafeRobot calls it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from robotrl.errors import RobotFault
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, States
from robotrl.robot.terrain import Ground, Pushes, Terrain
from robotrl.types import Array, Rng


@dataclass(frozen=True)
class Caps:
    """Limits that the servos enforce by themselves once armed."""

    speed_rad_s: Array
    drive: float  # a share of full duty


class Backend(Protocol):
    """Any method may raise RobotFault. `State.time_s` rises with every `step` of one arming."""

    @property
    def spec(self) -> RobotSpec: ...

    def reset(self, rng: Rng) -> None:
        """Have the released robot put at its starting place. Never drives a servo."""

    def idle(self, duration_s: float) -> State:
        """Let time pass with the servos released, then report."""

    def arm(self, caps: Caps) -> State:
        """Apply the caps and switch torque on, holding every joint where it is."""

    def step(self, command: Array) -> State:
        """Hold the command for one control period, then report. Refused unless armed."""

    def release(self) -> None:
        """Switch torque off now. Safe to call at any time, and again."""

    def measure(self) -> dict[str, float]:
        """The figures in `spec.measures`, for the trial that has just been parked."""

    def close(self) -> None:
        """Release, and free the engine or port. Safe to call again."""


class BatchBackend(Protocol):
    """Simulated robots that step together. Arrays have a row for each."""

    spec: RobotSpec
    size: int
    temperature_c: float  # that the servos are set to have
    surroundings: Mapping[int, tuple[Terrain | None, Pushes | None]]  # for some rows, in place of drawn ones

    def begin(
        self, rows: list[int], poses: Array, rngs: Sequence[Rng], caps: Caps, temperature_c: Array
    ) -> None:
        """Set these robots down, armed and at rest at their poses. Time stands still for the others."""

    def step(self, rows: list[int], commands: Array) -> None:
        """Hold the commands for one control period. A robot that is left out must begin again."""

    def read(self) -> States: ...

    def ground(self, row: int) -> Ground: ...

    def faults(self) -> dict[int, RobotFault]: ...

    def close(self) -> None: ...
