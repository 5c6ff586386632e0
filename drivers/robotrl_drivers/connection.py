"""Where a robot is plugged in. A virtual robot in this process offers a Connection of its own."""

from robotrl.robot.serial_link import Clock, SerialLink
from robotrl_drivers.guardian.gate import Gate, Guardian, Release
from robotrl_drivers.port import RealClock, SerialPort, require_port, usb_vendor


class Connection:
    clock: Clock = RealClock()
    is_real = True

    def __init__(self, port: str) -> None:
        require_port(port)
        self.port = port

    def open(self, name: str, baud: int, exclusive: bool = True) -> SerialLink:
        """The robot's port, or a sensor's. One process at a time can have it."""
        return SerialPort(name, baud, exclusive)

    def vendor(self, name: str) -> int | None:
        """The USB vendor of a port's adapter or board."""
        return usb_vendor(name)

    def guard(self, link: SerialLink, release: Release, bus: str, ids: list[int]) -> Gate:
        assert isinstance(link, SerialPort)
        return Guardian(link, release, bus, ids)
