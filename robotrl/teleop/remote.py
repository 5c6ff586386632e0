"""Drive from a program. The control loop runs on a thread of its own."""

import math
import threading
import time
from typing import Any

from robotrl.errors import InputError
from robotrl.robot.steering import CommandEnvelope
from robotrl.store.drives import MOST_TRIM_RAD_M
from robotrl.teleop.pilot import STILL, Orders, Pilot, Status
from robotrl.teleop.recorder import Driven
from robotrl.types import vec3


class Remote(Pilot):
    """`status` is the newest that the control loop gave, and `result` is there once the block has ended."""

    name = "a program"
    status: Status
    result: Driven

    def __init__(self, envelope: CommandEnvelope, trims: bool) -> None:
        self.envelope, self._trims = envelope, trims
        self._orders, self._lock = Orders(), threading.RLock()
        self.begun = threading.Event()
        self.error: BaseException | None = None

    def command(self, vx: float, vy: float = 0.0, yaw: float = 0.0) -> None:
        """Forward and leftward m/s, and anticlockwise rad/s. It holds for 0.5 s. Raises any fault of the robot."""
        try:
            command = vec3((vx, vy, yaw))
        except (TypeError, ValueError, OverflowError):
            command = (math.nan,) * 3
        if not all(map(math.isfinite, command)):
            self._order(command=STILL)
            raise InputError(f"a command is three finite numbers, not ({vx!r}, {vy!r}, {yaw!r})")
        self._order(command=command, given_s=time.monotonic())

    def stop(self) -> None:
        """Sit down, release the servos, and take no command until `resume`."""
        with self._lock:
            self._orders = self._orders._replace(stopped=True)

    def resume(self) -> None:
        """Go on after `stop`, or whatever else `status.halted` names."""
        with self._lock:
            self._order(**self._orders.resumed()._asdict())

    def crawl(self, on: bool = True) -> None:
        self._order(crawl=bool(on))

    def trim(self, rad_per_m: float) -> None:
        """Turn so much to the left for each metre forward. It is kept for later drives."""
        self._order(trim_rad_m=checked_trim(rad_per_m, self._trims))

    def end(self) -> None:
        with self._lock:
            self._orders = self._orders._replace(ended=True)

    def orders(self, time_s: float) -> Orders:
        return self._orders

    def show(self, status: Status) -> None:
        self.status = status
        if status.halted or status.phase in ("standing", "walking"):
            self.begun.set()

    def _order(self, **changes: Any) -> None:
        if self.error or self._orders.ended:
            raise self.error or RuntimeError("this drive has ended")
        with self._lock:
            self._orders = self._orders._replace(**changes)


def checked_trim(rad_per_m: float, needed: bool) -> float:
    if not needed:
        raise InputError("this robot holds its heading by its gyro, so it has no trim")
    if not abs(rad_per_m) <= MOST_TRIM_RAD_M:
        raise InputError(
            f"a trim is from {-MOST_TRIM_RAD_M:g} to {MOST_TRIM_RAD_M:g} rad/m, not {rad_per_m!r}"
        )
    return float(rad_per_m)
