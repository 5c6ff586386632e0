"""Whatever is on the far end of a virtual robot's main port."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl.types import Json
from robotrl_drivers.calibration import JointCalibration

# Decides whether a reply from this ID gets through, and as what bytes. Nothing: it is lost.
Damage = Callable[[int, bytes], bytes]
# A reply's delay in s, its sender's ID, and its bytes.
Answer = tuple[float, int, bytes]
Mounts = list[JointCalibration]  # how each joint's horn is really fitted


@dataclass(frozen=True)
class Quirks:
    """Behaviour that the makers' manuals leave open. A driver must be right with each on and off."""

    goal_arms: bool = True  # a goal write switches torque on, on any bus but Dynamixel X
    stale_goal: bool = True  # the old goal is kept when torque comes on
    chain_breaks: bool = False  # servos listed after a silent one do not answer a group read
    clamps_goals: bool = False  # a goal beyond the servo's limits is clamped, not ignored
    any_packet_feeds: bool = False  # Dynamixel: packets for other IDs feed the watchdog
    watchdog_alerts: bool = False  # Dynamixel: a tripped watchdog sets the alert bit
    duty_reversed: bool = False  # Feetech, AX and MX: the sign bit of the load means the opposite
    coarse_speed: bool = False  # Feetech: speeds count fifty ticks a second
    factor_ramps: bool = False  # Feetech: the acceleration factor sets the ramp, and not the limit
    winding_current: bool = False  # Feetech: the current reading is the winding's, not the supply's
    collides: bool = True  # two servos of one ID garble each other, and are not heard in turn


class ServoCommand(NamedTuple):
    """What a servo asks of its motor."""

    cap: float  # a share of full duty; 0 is limp
    speed_rad_s: float
    gain_per_rad: float
    command: float
    ramp_rad_s2: float = 0.0  # at which its goal speeds up and brakes; 0 for no ramp


class Device(ABC):
    SENSORS: ClassVar[tuple[Json, ...]] = ()  # what a config for it adds to `hardware.sensors`
    WAIVED: ClassVar[tuple[str, ...]] = ()
    SPARED: ClassVar[tuple[str, ...]] = ()  # faults that cannot happen to its link
    VENDOR: ClassVar[int | None] = None
    FULL_DUPLEX: ClassVar[bool] = False  # whether the host's bytes get through while it prepares a reply
    stirred = True  # False if the last `receive` is known to have changed nothing that the motors do

    @abstractmethod
    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        """Take bytes from the host, and give the replies in order."""

    @abstractmethod
    def tick(self, now_s: float) -> bool:
        """Let time pass. True if that changed what the motors do."""

    @abstractmethod
    def drives(self) -> list[ServoCommand]:
        """One for each joint."""

    def reachable(self) -> list[bool]:
        """For each joint, whether its servo is plugged in."""
        return [True] * len(self.drives())

    @abstractmethod
    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> list[Answer] | None:
        """Reboot one servo, or all. Returns what it says on starting."""


class VirtualBoard(Device):
    """A controller of hobby servos."""

    WAIVED: ClassVar[tuple[str, ...]] = ("position", "speed", "load", "stall", "temperature", "voltage")
    HAS_IMU: ClassVar[bool] = False  # whether every such board has one that can be read

    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        self._gains, self.mounts = model.figure("gain_per_rad").tolist(), mounts

    def fit_imu(self) -> None:
        """Give it an IMU, if it can take one."""

    def drive(self, joint: int, on: bool, count: float, counts_per_s: float) -> ServoCommand:
        """A speed of zero means no cap."""
        mount = self.mounts[joint]
        angle = mount.direction * (count - mount.zero) / mount.counts_per_rad
        return ServoCommand(on, counts_per_s / mount.counts_per_rad or math.inf, self._gains[joint], angle)
