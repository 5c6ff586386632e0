"""What a virtual robot needs of a simulator."""

from typing import Protocol

from robotrl.robot.state import Layout
from robotrl.types import Array, Pixels, Rng


class Plant(Protocol):
    dt: float
    layout: Layout

    @property
    def duty(self) -> Array: ...

    def place(self, pose: Array, rng: Rng, roll_rad: float = 0.0) -> None: ...

    def switch(
        self,
        drive_caps: Array,
        speed_caps: Array,
        gains: Array | None = None,
        ramps_rad_s2: Array | None = None,
    ) -> None: ...

    def advance(self, command: Array, steps: int) -> None: ...

    def rest(self, duration_s: float) -> None: ...

    def is_still(self) -> bool: ...

    def read(self) -> Array: ...

    def image(self) -> Pixels | None: ...

    def jam(self, joint: int, jammed: bool) -> None: ...

    def supply(self, volts: float) -> None: ...

    def heat(self, rise_c: Array) -> None: ...

    def close(self) -> None: ...
