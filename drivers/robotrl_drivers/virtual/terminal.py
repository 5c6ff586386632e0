"""A virtual robot on pseudo-terminals, in real time. It outlives its clients."""

import os
import select
import termios
import time
import tty
from collections.abc import Callable
from contextlib import suppress

from robotrl_drivers.virtual.robot import VirtualRobot

_RATES = {
    getattr(termios, name): int(name[1:]) for name in dir(termios) if name[0] == "B" and name[1:].isdigit()
}


class _Terminal:
    def __init__(self, baud: int) -> None:
        # Holding the client's end open too keeps the port alive between clients.
        self.fd, self._client = os.openpty()
        self.name = os.ttyname(self._client)
        tty.setraw(self._client)
        settings = termios.tcgetattr(self._client)
        settings[4] = settings[5] = getattr(termios, f"B{baud}", settings[5])
        termios.tcsetattr(self._client, termios.TCSANOW, settings)
        os.set_blocking(self.fd, False)

    def baud(self, usual: int) -> int:
        """The rate that the client has set. One with no standard code cannot be told from another such."""
        return _RATES.get(termios.tcgetattr(self._client)[5]) or (1 if usual in _RATES.values() else usual)

    def read(self) -> bytes:
        try:
            return os.read(self.fd, 4096)
        except BlockingIOError:
            return b""

    def write(self, data: bytes) -> int:
        """Returns how many bytes there was room for."""
        with suppress(BlockingIOError):  # nobody is reading
            return os.write(self.fd, data) if data else 0
        return 0

    def close(self) -> None:
        os.close(self.fd)
        os.close(self._client)


class Terminals:
    def __init__(self, robot: VirtualRobot) -> None:
        self._robot = robot
        self._mains, self._board = [_Terminal(limb.line.baud) for limb in robot.limbs], _Terminal(115_200)
        self.ports, self.board_port = [main.name for main in self._mains], self._board.name
        self._cameras = [_Terminal(921_600)] if robot.model.camera else []
        self.camera_port = self._cameras[0].name if self._cameras else None

    def serve(self, console: int | None, obey: Callable[[str], None]) -> None:
        """Until interrupted. Each line typed on the `console` descriptor goes to `obey`."""
        robot, board = self._robot, self._board
        began_s, typed = time.monotonic() - robot.now_s, b""
        watched = [each.fd for each in (*self._mains, board, *self._cameras)]
        watched += [] if console is None else [console]
        while True:
            wait_s = (
                began_s
                + min(robot.board.due_s, *(limb.wire.next_s for limb in robot.limbs))
                - time.monotonic()
            )
            ready = select.select(watched, [], [], max(wait_s, 0.0))[0]
            for port, (main, limb) in enumerate(zip(self._mains, robot.limbs, strict=True)):
                if main.fd in ready:
                    baud = main.baud(limb.line.baud)
                    # Bytes at a rate that nothing here speaks are noise, and must not hold up the wire.
                    if (data := main.read()) and baud > 1:
                        robot.receive(data, baud, time.monotonic() - began_s, port)
                main.write(limb.wire.take(time.monotonic() - began_s))
            if board.fd in ready:
                robot.tell_board(board.read(), time.monotonic() - began_s)
            board.write(robot.board_line(time.monotonic() - began_s))
            for camera in self._cameras:
                if camera.fd in ready:
                    robot.tell_camera(camera.read(), time.monotonic() - began_s)
                robot.camera.unsent = robot.camera.unsent[camera.write(robot.camera.unsent) :]
            if console is not None and console in ready:
                data = b""
                with suppress(OSError):  # a job in the background may not read its terminal
                    data = os.read(console, 4096)
                if not data:
                    watched.remove(console)
                *lines, typed = (typed[-1000:] + data).split(b"\n")
                for line in filter(bytes.strip, lines):
                    obey(line.decode(errors="replace"))

    def close(self) -> None:
        for terminal in (*self._mains, self._board, *self._cameras):
            terminal.close()
