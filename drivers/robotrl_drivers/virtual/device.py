"""Whatever is on the far end of a virtual robot's main port."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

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

    goal_arms: bool = True  # Feetech: a goal write switches torque on
    stale_goal: bool = True  # the old goal is kept when torque comes on
    chain_breaks: bool = False  # servos listed after a silent one do not answer a group read
    clamps_goals: bool = False  # a goal beyond the servo's limits is clamped, not ignored
    any_packet_feeds: bool = False  # Dynamixel: packets for other IDs feed the watchdog
    watchdog_alerts: bool = False  # Dynamixel: a tripped watchdog sets the alert bit
    duty_reversed: bool = False  # Feetech: the sign bit of the load means the opposite
    coarse_speed: bool = False  # Feetech: speeds count fifty ticks a second
    factor_ramps: bool = False  # Feetech: the acceleration factor sets the ramp, and not the limit
    winding_current: bool = False  # Feetech: the current reading is the winding's, not the supply's
    collides: bool = True  # two servos of one ID garble each other, and are not heard in turn


class Drive(NamedTuple):
    """What a servo asks of its motor."""

    cap: float  # a share of full duty; 0 is limp
    speed_rad_s: float
    gain_per_rad: float
    command: float
    ramp_rad_s2: float = 0.0  # at which its goal speeds up and brakes; 0 for no ramp


class Device(ABC):
    SENSORS: ClassVar[tuple[Json, ...]] = ()  # what a config for it adds to `hardware.sensors`
    WAIVED: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        """Take bytes from the host, and give the replies in order."""

    @abstractmethod
    def tick(self, now_s: float) -> bool:
        """Let time pass. True if that changed what the motors do."""

    @abstractmethod
    def drives(self) -> list[Drive]:
        """One for each joint."""

    @abstractmethod
    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        """Reboot one servo, or all."""
