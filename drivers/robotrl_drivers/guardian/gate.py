"""Start the guardian and talk to it. process.py is the other end."""

import os
import select
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robotrl.errors import InputError, RobotFault
from robotrl.robot.serial_link import SerialLink
from robotrl_drivers.guardian import process
from robotrl_drivers.port import SerialPort, lasting_name

LEASE_S = 0.6
_START_S = 20.0
_CAUSES = {
    process.HUNG: "guardian: this program stood still with torque on, so the servos were released",
    process.STOPPED: "stop: `robotrl stop` released the servos",
    process.UNWRITABLE: "link: the port takes no more bytes. Check its cable",
}


class Release(NamedTuple):
    frames: tuple[bytes, ...]
    gap_s: float  # after each; in all they must take less than the lease


class Gate:
    """The way out for frames that could switch torque on. This one, for a port in process, only writes them."""

    def __init__(self, link: SerialLink) -> None:
        self._link = link

    def send(self, frame: bytes) -> None:
        """From now until `rest`, each frame must follow the last within the lease."""
        self._link.write(frame)

    def check(self) -> None:
        """Wait until no frame is on its way. Raises RobotFault if the servos were released from outside."""

    def rest(self) -> None:
        """Torque is known to be off."""

    def persistence(self) -> str:
        """For the operator: what goes on after a release that was not read back."""
        return ""

    def close(self) -> None:
        pass


class Guardian(Gate):
    def __init__(self, link: SerialPort, release: Release, bus: str, ids: Sequence[int]) -> None:
        """With no `ids`, the servos stop by themselves, and a release need not be read back."""
        self._link: SerialPort = link
        address = stop_address(link.name)
        # The port's lock is ours, so a socket found here is a dead run's.
        address.unlink(missing_ok=True)
        self._socket, theirs = socket.socketpair()
        self._number, self._persists = 0, bool(ids)
        names = (Path(link.name).resolve(), lasting_name(link.name) or "")
        release_command = (
            "-P",
            "-m",
            "robotrl_drivers.guardian.release",
            link.fd,
            *names,
            link.baud,
            bus,
            *ids,
        )
        with theirs, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(address))
            listener.listen()
            fds = (link.fd, theirs.fileno(), listener.fileno())
            frames = ",".join(frame.hex() for frame in release.frames)
            arguments = map(
                str, (*fds, address, frames, release.gap_s, LEASE_S, *(release_command if ids else ()))
            )
            # In a session of its own, it outlasts Ctrl-C, Ctrl-Z and a kill of the whole job.
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", process.__file__, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=fds,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._tell(process.SYNC, patience_s=_START_S)

    def send(self, frame: bytes) -> None:
        if state := self._tell(process.SEND, frame):
            raise RobotFault(_CAUSES[state])

    def check(self) -> None:
        if state := self._tell(process.SYNC):
            raise RobotFault(_CAUSES[state])

    def rest(self) -> None:
        self._tell(process.REST)

    def persistence(self) -> str:
        return (
            ". The guardian goes on sending the release, also after the cable is plugged in again, "
            f"until it is read back; to give up, `kill {self.process.pid}`"
        ) * (self._persists and self.process.poll() is None)

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.5)  # or it is still at work

    def _tell(self, kind: int, frame: bytes = b"", patience_s: float = LEASE_S) -> int:
        self._number = number = (self._number + 1) % 256
        try:
            self._socket.sendall(process.MESSAGE.pack(kind, number, len(frame)) + frame)
            # An interrupt may have left an earlier answer unread.
            while select.select([self._socket], [], [], patience_s)[0]:
                if not (answers := self._socket.recv(64)):
                    break
                if answers[-2] == number:
                    return answers[-1]
            else:
                self.process.kill()  # it must not wake and write a goal after the release
        except (OSError, ValueError):
            pass
        if not os.isatty(self._link.fd):
            return process.UNWRITABLE
        raise RobotFault("guardian: the process that guards the servos has ended or hangs")


def private_folder() -> Path:
    """Where this user's robotrl processes find each other. It is not $TMPDIR, which differs between shells."""
    folder = Path(f"/tmp/robotrl-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise InputError(f"{folder} belongs to another user; have it removed")
    return folder


def stop_address(port: str) -> Path:
    # The device's number is the same through every link to it.
    return private_folder() / f"stop-{Path(port).stat().st_rdev}.sock"


def stop_owner(port: str) -> bool:
    """Have the run that owns the port release its servos and end. False if no run sent the release."""
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(1.0)
        try:
            caller.connect(str(stop_address(port)))
            return bool(caller.recv(16))
        except OSError:
            return False
