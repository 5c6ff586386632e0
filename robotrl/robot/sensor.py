"""Whatever measures a real robot, besides its servos."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from robotrl.operator import Operator
from robotrl.options import Options as BaseOptions
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.spec import RobotModel


@dataclass(frozen=True)
class Site:
    """What a sensor may use once it is open."""

    operator: Operator
    clock: Clock
    open_port: Callable[[str, int], SerialLink]  # from a port's name and baud rate
    inputs: Mapping[str, float]  # what the servos' own board has read in this period


class Sensor:
    """A subclass sets `channels` and writes `read`, or sets `measures` and writes `measure`, or both.

    Making one opens nothing, so that a config can be checked with the robot unplugged.
    """

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    channels: Mapping[str, int] = {}  # the State channels that it fills, with their sizes
    # Those among them of which it measures only a part. Of a heading, that is its changes: its zero is its own.
    partly: frozenset[str] = frozenset()
    input = ""  # the kind of `Site.inputs` that it reads, if any
    frozen_s: float = 2.0  # for how long its tilt may stay exactly the same while the joints move
    measures: frozenset[str] = frozenset()  # the figures that it gives once a trial

    def __init__(self, model: RobotModel, options: Any) -> None:
        self.model = model
        self.options = options

    def open(self, site: Site) -> None:
        self.site = site

    def begin(self) -> None:
        """A trial is about to begin, and torque is off. A rig that puts the robot back does it here."""

    def read(self) -> Mapping[str, ArrayLike]:
        """Channels that have a new value since the last call. It runs every period, and must not wait.

        One whose `channels` has `image_age` also gives `image`, of the size that `model.camera` says.
        """
        return {}

    def measure(self) -> Mapping[str, float]:
        """The figures for the trial that has just been parked. MeasurementFailed has it repeated."""
        return {}

    def close(self) -> None:
        """Free what `open` took."""
