"""Time and serial ports, as drivers and sensors see them. A virtual robot supplies its own."""

from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds, on a clock that never goes back."""

    def sleep_until(self, time_s: float) -> None: ...


class SerialLink(Protocol):
    """An open serial port. Any method but `close` raises RobotFault once the port has gone."""

    name: str
    baud: int

    def set_baud(self, baud: int) -> bool:
        """False if the adapter has no such rate."""

    def write(self, data: bytes) -> None:
        """Hand over all of the bytes at once: a servo drops a frame that has a pause in it."""

    def read(self, deadline_s: float) -> bytes:
        """What has arrived. If nothing has, sleep until something does or until the deadline."""

    def close(self) -> None: ...
