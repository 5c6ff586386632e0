"""Whoever drives: what they ask of the control loop, and what it shows them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from robotrl.robot.terrain import Ground, Terrain
from robotrl.types import Array, Vec3

FRESH_S = 0.5  # a command holds for no longer
STILL: Vec3 = (0.0, 0.0, 0.0)

Phase = Literal["rising", "standing", "walking", "sitting", "released"]


class Orders(NamedTuple):
    """All that is asked at present, so that it does no harm to miss some. What happens once is counted."""

    command: Vec3 = STILL
    given_s: float = -math.inf  # by time.monotonic
    crawl: bool = False
    trim_rad_m: float | None = None  # None: the one that is kept
    stopped: bool = False
    resumes: int = 0
    ended: bool = False
    terrain: Terrain | None = None
    pushes: int = 0
    push_m_s: float = 0.0

    def resumed(self) -> "Orders":
        return self._replace(command=STILL, stopped=False, resumes=self.resumes + 1)


@dataclass(frozen=True)
class Status:
    """Velocities are forward m/s, leftward m/s and anticlockwise rad/s. What the robot does not measure is NaN."""

    time_s: float  # since it first stood ready
    phase: Phase
    halted: str  # why it will not move until it is told to go on
    slowed: str  # why `pace` is below 1
    pace: float
    asked: Array
    command: Array  # as the gait gets it: within the envelope, at the pace, and trimmed
    achieved: Array
    crawl: float  # from 0, a trot, to 1
    trim_rad_m: float
    angles_rad: Array
    pose: Array  # x, y and z in m, then roll, pitch and heading in rad
    temperature_c: Array
    load: Array  # shares of stall torque
    volts: float
    charge: float  # of the battery, from 0 to 1
    ground: Ground | None  # in simulation


class Pilot(ABC):
    """The control loop calls these in every period, so none may wait."""

    live: ClassVar[bool] = True  # whether it drives in real time, and can put things right
    name: str

    @abstractmethod
    def orders(self, time_s: float) -> Orders:
        """The time is negative until the robot first stands ready."""

    def show(self, status: Status) -> None:  # noqa: B027
        """Only a live pilot is shown anything."""
