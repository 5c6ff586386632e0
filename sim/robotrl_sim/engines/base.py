"""What the servos and the plant need of a physics engine."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import Ground
from robotrl.types import Array, Rows
from robotrl_sim.actuator import MotorDrive
from robotrl_sim.scene import Scene
from robotrl_sim.scene.ground import Laid
from robotrl_sim.scene.objects import Solids
from robotrl_sim.variation import Variation

GEAR_STIFFNESS = 50.0  # stall torques for each radian of twist beyond the backlash
MAX_JOINT_SPEED_RAD_S = 500.0


class Joints(Protocol):
    """Driven joints. Arrays are (robots, joints)."""

    dt: float
    angles: Array  # of the links, where the encoders are
    rotor_speeds: Array
    gear_nm: Array  # what the gears pass on to the links

    def advance(self, rows: Rows, drive: MotorDrive) -> tuple[Array, Array]:
        """Step these robots. Returns each step's clipped torque and rotor speed, for every robot."""


class Placement(NamedTuple):
    """A robot set down above the origin. Joints are the driven ones, then the passive ones."""

    angles: Array
    speeds: Array
    base: Array  # x, y, z and a quaternion, scalar first
    balls: list[Array]  # where each of the scene's is


class Engine(ABC):
    """A batch of one robot in one scene. No robot meets another, and a trial leaves no trace on the next."""

    objects: Solids  # only if the model has any

    def __init__(self, model: RobotModel, scene: Scene, robots: int, dt: float) -> None:
        self.dt = dt
        self.angles, self.speeds, self.rotor_speeds, self.gear_nm = np.zeros((4, robots, len(model.joints)))
        self.blown = np.zeros(robots, dtype=bool)

    @abstractmethod
    def place(self, row: int, placement: Placement, variation: Variation) -> None: ...

    @abstractmethod
    def advance(self, rows: Rows, drive: MotorDrive) -> tuple[Array, Array]: ...

    @abstractmethod
    def lay(self, row: int, ground: Ground, laid: Laid) -> None:
        """Move the terrain's solids. Only for an uneven scene."""

    @abstractmethod
    def kick(self, row: int, x_m_s: float, y_m_s: float) -> None:
        """Add this to a free base's velocity."""

    @abstractmethod
    def base(self) -> tuple[Array, Array]:
        """Each base as in a Placement, and its angular velocity in its own frame."""

    @abstractmethod
    def contacts(self) -> Array:
        """1 for each foot that is on the ground."""

    @abstractmethod
    def passive(self) -> list[Array]:
        """The passive joints' angles, and their speeds."""

    @abstractmethod
    def balls(self) -> list[Array]:
        """Where each of the scene's balls is."""

    def close(self) -> None:  # noqa: B027
        """Safe to call again."""
