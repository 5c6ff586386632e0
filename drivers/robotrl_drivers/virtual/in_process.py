"""A virtual robot in this process, on a clock that jumps instead of sleeping."""

from robotrl.errors import RobotFault
from robotrl.robot.serial_link import SerialLink
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import Gate, Release
from robotrl_drivers.virtual.robot import VirtualRobot

PORT, BOARD_PORT, CAMERA_PORT = "virtual:servos", "virtual:board", "virtual:camera"


class VirtualClock:
    def __init__(self) -> None:
        self._now_s = 0.0

    def now(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        self._now_s = max(self._now_s, time_s)


class VirtualConnection(Connection):
    is_real = False

    def __init__(self, robot: VirtualRobot) -> None:
        self.port, self.robot = PORT, robot
        self.clock = VirtualClock()
        self.ports = [PORT, *(f"{PORT}{number}" for number in range(2, len(robot.limbs) + 1))]

    def open(self, name: str, baud: int, exclusive: bool = True) -> SerialLink:
        if name in self.ports:
            return _ServoLink(self, name, baud, self.ports.index(name))
        kind = {BOARD_PORT: _BoardLink, CAMERA_PORT: _CameraLink}.get(name)
        return kind(self, name, baud, 0) if kind else super().open(name, baud, exclusive)

    def vendor(self, name: str) -> int | None:
        return self.robot.limbs[self.ports.index(name)].device.VENDOR if name in self.ports else None

    def guard(self, link: SerialLink, release: Release, bus: str, ids: list[int]) -> Gate:
        return Gate(link)


class _ServoLink:
    def __init__(self, connection: VirtualConnection, name: str, baud: int, port: int) -> None:
        self._robot, self._clock = connection.robot, connection.clock
        self._port, self._wire = port, connection.robot.limbs[port].wire
        self.name, self.baud = name, baud

    def set_baud(self, baud: int) -> bool:
        self.baud = baud
        return True

    def write(self, data: bytes) -> None:
        self._robot.receive(data, self.baud, self._clock.now(), self._port)
        if self._clock.now() < self._wire.unplugged_until_s:
            raise RobotFault(f"link: {self.name} failed (it is unplugged). Check its cable")

    def read(self, deadline_s: float) -> bytes:
        self._clock.sleep_until(min(self._wire.next_s, deadline_s))
        return self._wire.take(self._clock.now())

    def close(self) -> None:
        pass


class _BoardLink(_ServoLink):
    def write(self, data: bytes) -> None:
        self._robot.tell_board(data, self._clock.now())

    def read(self, deadline_s: float) -> bytes:
        return self._robot.board_line(self._clock.now())


class _CameraLink(_ServoLink):
    def write(self, data: bytes) -> None:
        self._robot.tell_camera(data, self._clock.now())

    def read(self, deadline_s: float) -> bytes:
        data, self._robot.camera.unsent = self._robot.camera.unsent, b""
        return data
